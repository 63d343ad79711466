#include "runtime/disk_cache.h"

#include <grp.h>
#include <kiln/cache.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "runtime/cache_entry.h"
#include "tests/runtime/expectations.h"
#include "tests/support/process.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using runtime::Binary;
using runtime::cached_binary;

constexpr uid_t nobody = 65534;

Binary binary_for(const std::string& key, size_t cubin_bytes = 10000) {
  return {"../a\nname", "entry", "sm_90a", 80, 128, 4096, {}, "ptx of " + key, std::string(cubin_bytes, '\0')};
}

auto fields_of(const Binary& binary) {
  return std::tuple(binary.name, binary.entry, binary.target, binary.ptx_version, binary.threads, binary.shared_bytes,
                    binary.ptx, binary.cubin);
}

/// Asks the cache for `key`, checks the answer, and says whether it had to be compiled.
bool compiles(const std::string& key, const std::function<void()>& while_compiling = [] {}) {
  bool compiled = false;
  const Binary binary = cached_binary(key, [&] {
    compiled = true;
    while_compiling();
    return binary_for(key);
  });
  EXPECT_TRUE(fields_of(binary) == fields_of(binary_for(key)));
  return compiled;
}

/// A counter that forked children share.
std::atomic<int>& shared_counter() {
  return *new (mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) std::atomic<int>;
}

void wait_for(const std::atomic<int>& counter, int count) {
  for (int tries = 0; counter < count && tries < 60000; ++tries) std::this_thread::sleep_for(1ms);
}

/// Root can write anywhere, so a test of permissions has to stop being root.
bool passes_unprivileged(const std::function<void()>& body) {
  return Child([&] {
           if (geteuid() == 0) ASSERT_TRUE(setgroups(0, nullptr) == 0 && setgid(nobody) == 0 && setuid(nobody) == 0);
           body();
         })
      .passes();
}

class DiskCache : public ::testing::Test {
 protected:
  fs::path entry_of(const std::string& key) const { return folder / (runtime::digest(key) + ".kiln"); }

  /// The files whose names end in `suffix`.
  int count(const std::string& suffix) const {
    return std::ranges::count_if(fs::directory_iterator(folder),
                                 [&](const auto& file) { return file.path().string().ends_with(suffix); });
  }

  /// Two kernels are compiled despite the folder, at the cost of one warning.
  void expect_one_warning(const std::string& cause) const {
    const std::string warning = stderr_of([] { EXPECT_TRUE(compiles("b") && compiles("c")); });
    EXPECT_TRUE(mentions(warning, {folder, "KILN_CACHE_DIR", cause}));
    EXPECT_EQ(std::ranges::count(warning, '\n'), 1);
  }

  ScratchFolder scratch;
  fs::path folder = scratch.path() / "new" / "cache";
  ScopedVariable chosen{"KILN_CACHE_DIR", folder};
  ScopedVariable no_limit{"KILN_CACHE_SIZE", std::nullopt};
};

TEST(BinaryFormat, RefusesEveryTruncationAndAnyExtraByte) {
  const std::string bytes = runtime::serialize(binary_for("a", 5));
  EXPECT_TRUE(fields_of(runtime::deserialize(bytes).value()) == fields_of(binary_for("a", 5)));
  for (size_t size = 0; size < bytes.size(); ++size) EXPECT_FALSE(runtime::deserialize(bytes.substr(0, size))) << size;
  EXPECT_FALSE(runtime::deserialize(bytes + '\0'));
}

TEST(CacheEntry, RefusesEveryFlippedBit) {
  const std::string entry = runtime::seal_entry("key", "payload");
  EXPECT_EQ(runtime::unseal_entry("key", entry), "payload");
  for (size_t bit = 0; bit < 8 * entry.size(); ++bit) {
    std::string flipped = entry;
    flipped[bit / 8] ^= 1 << bit % 8;
    EXPECT_FALSE(runtime::unseal_entry("key", flipped)) << bit;
  }
}

TEST_F(DiskCache, CompilesEachKeyOnceAndCountsIt) {
  const CacheCounters before = cache_counters();
  const std::string keys[] = {"", "../../escape", std::string("a\0b", 3), std::string("a\0c", 3),
                              std::string(1e6, 'x')};
  for (const std::string& key : keys) EXPECT_TRUE(compiles(key));
  for (const std::string& key : keys) EXPECT_FALSE(compiles(key) || compiles(key));
  EXPECT_EQ(cache_counters().compiles - before.compiles, 5);
  EXPECT_EQ(cache_counters().disk_hits - before.disk_hits, 10);
  EXPECT_EQ(cache_info().entries, 5);
  for (const auto& file : fs::directory_iterator(folder)) {
    EXPECT_EQ(file.path().filename().string().find_first_not_of("0123456789abcdef"), 32U) << file;
  }
}

TEST_F(DiskCache, LivesInTheChosenFolderElseXdgElseHome) {
  const ScopedVariable home("HOME", "/home/ada"), xdg("XDG_CACHE_HOME", "/var/ada");
  EXPECT_EQ(cache_info().folder, folder);
  EXPECT_FALSE(fs::exists(folder));
  const ScopedVariable unset("KILN_CACHE_DIR", "");
  EXPECT_EQ(cache_info().folder, "/var/ada/kiln");
  const ScopedVariable relative("XDG_CACHE_HOME", "relative");
  EXPECT_EQ(cache_info().folder, "/home/ada/.cache/kiln");
}

TEST_F(DiskCache, CreatesItsFolderPrivate) {
  const mode_t previous = umask(0);
  EXPECT_TRUE(compiles("a"));
  umask(previous);
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  EXPECT_FALSE(compiles("a"));
}

TEST_F(DiskCache, ADamagedFileIsAMissAndIsReplaced) {
  compiles("other");
  const std::function<void(const fs::path&, std::string&)> damages[] = {
      [](auto& path, auto&) { write_file(path, ""); },
      [](auto& path, auto& bytes) { write_file(path, bytes.substr(0, bytes.size() / 2)); },
      [](auto& path, auto& bytes) { write_file(path, bytes + "x"); },
      [](auto& path, auto& bytes) { write_file(path, bytes.replace(bytes.size() / 2, 1, "\x10")); },
      [](auto& path, auto& bytes) { write_file(path, bytes), fs::resize_file(path, uint64_t{1} << 36); },
      [](auto& path, auto& bytes) { write_file(path, bytes), fs::permissions(path, fs::perms::all); },
      [&](auto& path, auto&) { fs::copy_file(entry_of("other"), path); },
      [](auto& path, auto&) { fs::create_directory(path); },
      [](auto& path, auto&) { fs::create_directories(path / "keep me"); },
      [](auto& path, auto&) { mkfifo(path.c_str(), 0600); },
      [](auto& path, auto&) { fs::create_symlink(path, path); }};
  compiles("a");
  for (const auto& damage : damages) {
    SCOPED_TRACE(&damage - damages);
    for (const fs::path& path : {entry_of("a"), folder / (std::string(32, '0') + ".kiln-ledger")}) {
      std::string bytes = read_file(path);
      ASSERT_TRUE(fs::remove(path));
      damage(path, bytes);
    }
    EXPECT_TRUE(compiles("a"));
    EXPECT_FALSE(compiles("a"));
  }
  EXPECT_EQ(count(".moved-aside"), 2);
}

TEST_F(DiskCache, EightProcessesOrThreadsThatStartTogetherCompileOnce) {
  std::atomic<int>&started = shared_counter(), &compiled = shared_counter();
  const auto contend = [&](const std::string& key) {
    ++started;
    wait_for(started, 8);
    compiled += compiles(key, [] { std::this_thread::sleep_for(50ms); });
  };
  std::vector<Child> children;
  while (children.size() < 8) children.emplace_back([&] { contend("processes"); });
  for (const Child& child : children) EXPECT_TRUE(child.passes());
  EXPECT_EQ(compiled, 1);

  started = compiled = 0;
  std::vector<std::jthread> threads(8);
  for (auto& thread : threads) thread = std::jthread(contend, "threads");
  threads.clear();
  EXPECT_EQ(compiled, 1);
  EXPECT_EQ(count(".kiln-lock") + count(".kiln-temporary"), 0);
}

TEST_F(DiskCache, ACompileHoldsUpNoOtherKeyAndItsDeathFreesItsOwn) {
  std::atomic<int>& started = shared_counter();
  const Child holder([&] { compiles("a", [&] { ++started, pause(); }); });
  wait_for(started, 1);
  EXPECT_TRUE(compiles("b"));
  EXPECT_EQ(count(".kiln-lock"), 1);
  holder.kill();
  EXPECT_FALSE(holder.passes());
  EXPECT_TRUE(compiles("a"));
  EXPECT_EQ(count(".kiln-lock"), 0);  // Only a process that has got the lock removes its file.
}

TEST_F(DiskCache, AFailedCompileLeavesNothingBehind) {
  EXPECT_THROW(compiles("a", [] { throw std::system_error(EIO, std::generic_category()); }), std::system_error);
  EXPECT_TRUE(fs::is_empty(folder));
  EXPECT_TRUE(compiles("a"));
}

TEST_F(DiskCache, AReadOnlyFolderGivesHitsAndCostsOneWarning) {
  in_fresh_process([&] {
    umask(022);
    fs::create_directories(folder);
    fs::permissions(scratch.path(), fs::perms{0755});
    for (const bool filled : {false, true}) {
      if (filled) compiles("a");
      fs::permissions(folder, fs::perms{0555});
      EXPECT_TRUE(passes_unprivileged([&] {
        if (filled) EXPECT_EQ(stderr_of([] { EXPECT_FALSE(compiles("a")); }), "");
        if (filled) EXPECT_ERROR(clear_cache(), Error, folder, "Permission denied");
        expect_one_warning("Permission denied");
      }));
      fs::permissions(folder, fs::perms{0755});
    }
  });
}

TEST_F(DiskCache, AFolderThatCannotBeMadeCostsOneWarning) {
  in_fresh_process([&] {
    write_file(folder.parent_path(), "a file");
    expect_one_warning("Not a directory");
  });
}

TEST_F(DiskCache, AFolderWithoutRoomCostsOneWarningAndKeepsNoPartOfTheEntry) {
  in_fresh_process([&] {
    const rlimit small = {8192, 8192};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
    expect_one_warning("File too large");
    EXPECT_EQ(count(".kiln") + count(".kiln-temporary") + count(".kiln-lock"), 0);
  });
}

TEST_F(DiskCache, AFolderThatOthersCanWriteIsNeitherReadNorWritten) {
  in_fresh_process([&] {
    compiles("b");
    const auto expect_distrust = [&] {
      EXPECT_TRUE(Child([&] { expect_one_warning("(other users can write to it, so it is not trusted)"); }).passes());
    };
    for (const int mode : {0770, 01777}) {
      fs::permissions(folder, fs::perms(mode));
      expect_distrust();
    }
    fs::permissions(folder, fs::perms::owner_all);
    if (geteuid() == 0 && chown(folder.c_str(), nobody, nobody) == 0) expect_distrust();
    EXPECT_EQ(count(".kiln"), 1);
  });
}

TEST_F(DiskCache, TheLeastRecentlyUsedEntryGoesFirst) {
  const ScopedVariable limit("KILN_CACHE_SIZE", "35000");  // Three entries
  for (const char* key : {"a", "b", "c", "a", "d"}) compiles(key);
  EXPECT_EQ(cache_info().bytes, 3 * fs::file_size(entry_of("a")));
  EXPECT_FALSE(compiles("a") || compiles("c") || compiles("d"));
  EXPECT_TRUE(compiles("b"));
}

TEST_F(DiskCache, StaysWithinItsLimitWhileProcessesFillIt) {
  const ScopedVariable limit("KILN_CACHE_SIZE", "200K");
  std::vector<Child> children;
  while (children.size() < 4) {
    children.emplace_back([first = 20 * children.size()] {
      for (size_t key = first; key < first + 60; ++key) compiles(std::to_string(key));
    });
  }
  for (const Child& child : children) EXPECT_TRUE(child.passes());
  EXPECT_LE(cache_info().bytes, 204800);
  EXPECT_GE(cache_info().bytes, 150000);
}

TEST_F(DiskCache, AnEntryLargerThanTheLimitEvictsNothing) {
  compiles("a");
  for (const char* size : {"0", "9K"}) {
    const ScopedVariable limit("KILN_CACHE_SIZE", size);
    EXPECT_TRUE(compiles("b") && compiles("b"));
    EXPECT_FALSE(compiles("a"));
  }
}

TEST_F(DiskCache, TheLimitTakesBinaryUnitsAndABadOneIsWarnedOf) {
  in_fresh_process([] {
    const auto limit_for = [](const char* text) {
      const ScopedVariable limit("KILN_CACHE_SIZE", text);
      return cache_info().limit_bytes;
    };
    EXPECT_EQ(limit_for(""), 1073741824);
    EXPECT_EQ(limit_for("512M"), 536870912);
    EXPECT_EQ(limit_for("3GiB"), 3221225472);
    const std::string warning = stderr_of([&] {
      for (const char* bad : {"lots", "-1", "1.5G", "5X", "99999999999T"}) EXPECT_EQ(limit_for(bad), 1073741824) << bad;
    });
    EXPECT_TRUE(mentions(warning, {"KILN_CACHE_SIZE=lots"}));
  });
}

TEST_F(DiskCache, DeletesWhatKilledProcessesLeftAndNoFileOfTheUsers) {
  compiles("a");
  const std::string hash(32, 'e');
  const std::string foreign[] = {"notes.kiln", hash + ".txt", hash + ".kiln.bak", hash + "e.kiln", hash};
  for (const std::string& name : foreign) write_file(folder / name, std::string(50000, 'x'));
  for (const std::string& name : {hash + ".kiln-lock", hash + ".kiln-temporary"}) {
    write_file(folder / name, "");
    fs::last_write_time(folder / name, fs::file_time_type::clock::now() - 1h);
  }
  const fs::path being_written = folder / (std::string(32, 'f') + ".kiln-temporary");
  write_file(being_written, "");

  const ScopedVariable limit("KILN_CACHE_SIZE", "15000");
  compiles("b");
  EXPECT_EQ(cache_info().entries, 1);
  EXPECT_EQ(count(".kiln-lock") + count(".kiln-temporary"), 1);
  EXPECT_TRUE(fs::remove(being_written));
  clear_cache();
  EXPECT_EQ(count(""), std::ssize(foreign));
  for (const std::string& name : foreign) EXPECT_TRUE(fs::exists(folder / name)) << name;
}

}  // namespace
}  // namespace kiln::test
