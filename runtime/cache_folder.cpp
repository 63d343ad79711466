#include "runtime/cache_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <memory>

#include "runtime/cache_entry.h"
#include "runtime/environment.h"
#include "runtime/text.h"

namespace kiln::runtime {
namespace {

using Clock = std::chrono::system_clock;

/// In the order of `CacheName::Kind`.
constexpr std::array<std::string_view, 5> suffixes = {".kiln", ".kiln-temporary", ".kiln-lock", ".kiln-ledger",
                                                      ".kiln-winner"};

std::optional<CacheName> parse_name(std::string_view text) {
  if (text.find_first_not_of("0123456789abcdef") != digest_digits) return std::nullopt;
  for (size_t kind = 0; kind < suffixes.size(); ++kind) {
    if (text.substr(digest_digits) == suffixes[kind]) {
      return CacheName{std::string(text.substr(0, digest_digits)), static_cast<CacheName::Kind>(kind)};
    }
  }
  return std::nullopt;
}

/// Differs between threads, processes, and containers that share the folder and a process id.
std::string unique_digest() {
  static std::atomic<uint64_t> count = 0;
  return digest(concat(getpid(), " ", Clock::now().time_since_epoch().count(), " ", count++));
}

/// Root's files are trusted, so that an image can ship a filled cache for any user.
bool is_trusted(const File& file) {
  struct stat status{};
  return fstat(file.descriptor(), &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0) &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// No call failed, so its text leaves out the error code's.
struct Untrusted : std::system_error {
  Untrusted() : system_error(EPERM, std::generic_category()) {}
  const char* what() const noexcept override { return "other users can write to it, so it is not trusted"; }
};

/// Sets the time by hand, because the file system's own clock ticks too slowly to order a burst of kernels. It fails,
/// harmlessly, in a read-only folder.
void mark_used(const File& file) {
  std::array<timespec, 2> times = {{{0, UTIME_OMIT}}};
  clock_gettime(CLOCK_REALTIME, &times[1]);
  futimens(file.descriptor(), times.data());
}

void make_private_folders(const std::filesystem::path& path) {
  std::filesystem::path prefix;
  for (const auto& part : path) {
    prefix /= part;
    if (access(prefix.c_str(), F_OK) != 0 && mkdir(prefix.c_str(), S_IRWXU) != 0 && errno != EEXIST) throw_errno();
  }
}

}  // namespace

std::string cache_path() {
  if (const auto chosen = environment("KILN_CACHE_DIR"); !chosen.empty()) return std::string(chosen);
  // The XDG specification says to ignore a relative path.
  if (const auto base = environment("XDG_CACHE_HOME"); base.starts_with('/')) return std::string(base) + "/kiln";
  if (const auto home = environment("HOME"); !home.empty()) return std::string(home) + "/.cache/kiln";
  return "";
}

std::string CacheName::text() const { return digest + std::string(suffixes[static_cast<size_t>(kind)]); }

std::optional<CacheFolder> CacheFolder::open(const std::string& path) {
  File folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder && errno == ENOENT) return std::nullopt;
  if (!folder) throw_errno();
  if (!is_trusted(folder)) throw Untrusted();
  return CacheFolder(std::move(folder));
}

CacheFolder CacheFolder::create(const std::string& path) {
  if (auto folder = open(path)) return std::move(*folder);
  make_private_folders(path);
  if (auto folder = open(path)) return std::move(*folder);
  throw std::system_error(ENOENT, std::generic_category());
}

std::optional<std::string> CacheFolder::read(const CacheName& name) const {
  // Without O_NONBLOCK, opening a FIFO waits for a writer.
  const File file(openat(descriptor(), name.text().c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file || !is_trusted(file)) return std::nullopt;
  mark_used(file);
  return file.read_all(most_file_bytes);
}

void CacheFolder::write(const CacheName& name, std::string_view bytes) const {
  const std::string temporary = CacheName{unique_digest(), CacheName::Kind::temporary}.text();
  // The folder's mode decides who can read the file.
  const File file(openat(descriptor(), temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (!file) throw_errno();
  try {
    file.write_all(bytes);
    mark_used(file);
    // Renaming onto a folder fails, and ext4 answers a rename onto a file by writing the new one out, which is slow.
    remove(name);
    if (renameat(descriptor(), temporary.c_str(), descriptor(), name.text().c_str()) != 0) throw_errno();
  } catch (...) {
    unlinkat(descriptor(), temporary.c_str(), 0);
    throw;
  }
}

void CacheFolder::remove(const CacheName& name) const {
  const std::string text = name.text();
  if (unlinkat(descriptor(), text.c_str(), 0) == 0 || errno == ENOENT) return;
  if (errno != EISDIR) throw_errno();
  if (unlinkat(descriptor(), text.c_str(), AT_REMOVEDIR) == 0) return;
  // What is inside that folder is not Kiln's to delete.
  const std::string aside = unique_digest() + ".moved-aside";
  if (renameat(descriptor(), text.c_str(), descriptor(), aside.c_str()) != 0 && errno != ENOENT) throw_errno();
}

std::vector<CacheFile> CacheFolder::list() const {
  const int listed = openat(descriptor(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (listed < 0) throw_errno();
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(fdopendir(listed), closedir);
  if (!stream) {
    const File unused(listed);
    throw_errno();
  }
  std::vector<CacheFile> files;
  while (const dirent* item = readdir(stream.get())) {
    auto name = parse_name(item->d_name);
    struct stat status{};
    if (!name || fstatat(listed, item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode)) continue;
    const auto since_epoch =
        std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
    files.push_back({std::move(*name), status.st_size, Clock::time_point(since_epoch)});
  }
  return files;
}

}  // namespace kiln::runtime
