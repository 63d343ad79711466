#include "dsl/bundle/capture.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "dsl/bundle/collection.h"
#include "dsl/bundle/conditions.h"
#include "runtime/environment.h"
#include "runtime/held_back.h"
#include "runtime/warning.h"

namespace kiln::dsl {

/// Shared with the threads that are adding to it when the capture ends.
class BundleCapture::Tap {
 public:
  Tap(std::shared_ptr<Collection> collection, std::vector<std::string> names)
      : collection_(std::move(collection)), names_(std::move(names)) {}

  Collection& collection() const { return *collection_; }

  void take(const Kernel& kernel, const Specialization& call, const Device& device) {
    if (!names_.empty() && std::ranges::find(names_, kernel.name()) == names_.end()) return;
    {
      const std::scoped_lock lock(mutex_);
      launched_.insert(kernel.name());
    }
    for (const Target target : collection_->targets_for(device)) {
      Attempt attempt = {kernel.name(), conditions_of(call)};
      attempt.second.target = target.name();
      if (was_refused(attempt)) continue;
      try {
        collection_->add(kernel, call, {&target, 1});
      } catch (const NameClash& clash) {
        collection_->exclude(kernel.name());
        warn(concat("the recorded bundle leaves out ", kernel.name(), ": ", clash.what()));
      } catch (const Error& error) {
        warn(concat("the recorded bundle lacks a variant for ", target, ": ", error.what()));
        const std::scoped_lock lock(mutex_);
        refused_.insert(std::move(attempt));
      }
    }
  }

  void warn_of_absent_kernels() {
    const std::scoped_lock lock(mutex_);
    if (names_.empty() && launched_.empty())
      warn("the recorded work launched no kernel; a WarmUp's launches do not count");
    for (const std::string& name : names_) {
      if (!launched_.contains(name)) warn(concat("the recorded work launched no kernel named ", name));
    }
  }

 private:
  using Attempt = std::pair<std::string, runtime::bundle::Conditions>;

  static void warn(const std::string& message) { runtime::warn_once(message, message); }

  bool was_refused(const Attempt& attempt) {
    const std::scoped_lock lock(mutex_);
    return refused_.contains(attempt);
  }

  const std::shared_ptr<Collection> collection_;
  const std::vector<std::string> names_;
  std::mutex mutex_;
  /// So that each launch does not compile them again.
  std::set<Attempt> refused_;
  std::set<std::string> launched_;
};

namespace {

struct Registry {
  /// Never destroyed, since kernels may be launched at exit.
  static Registry& get() {
    static auto* const registry = new Registry;
    return *registry;
  }

  std::vector<std::shared_ptr<BundleCapture::Tap>> copy() {
    const std::scoped_lock lock(mutex);
    return taps;
  }

  std::mutex mutex;
  std::vector<std::shared_ptr<BundleCapture::Tap>> taps;
};

/// `KILN_RECORD`: records from when the library is loaded, and saves when the process exits.
class ProcessRecording {
 public:
  static bool start_if_asked() {
    const std::filesystem::path given = runtime::environment("KILN_RECORD");
    if (given.empty()) return false;
    std::error_code ignored;
    // The program may change its folder. Never destroyed, since other threads may still be launching at exit.
    static const auto* const recording = new ProcessRecording(std::filesystem::current_path(ignored) / given);
    return std::atexit([] { recording->save(); }) == 0;
  }

 private:
  explicit ProcessRecording(std::string path) : path_(std::move(path)) {}

  void save() const noexcept {
    try {
      // A forked child, or a helper that inherited the variable and launched nothing, leaves the file alone.
      if (getpid() == process_ && !collection_->is_empty()) collection_->save(path_);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "kiln: KILN_RECORD: %s\n", error.what());
    }
  }

  const std::string path_;
  const pid_t process_ = getpid();
  const std::shared_ptr<Collection> collection_ = std::make_shared<Collection>(std::vector<Target>());
  const BundleCapture capture_{collection_, {}};
};

[[maybe_unused]] const bool is_process_recorded = ProcessRecording::start_if_asked();

}  // namespace

BundleCapture::BundleCapture(std::shared_ptr<Collection> collection, std::vector<std::string> names)
    : tap_(std::make_shared<Tap>(std::move(collection), std::move(names))) {
  const std::scoped_lock lock(Registry::get().mutex);
  Registry::get().taps.push_back(tap_);
  ++count;
}

BundleCapture::~BundleCapture() {
  const std::scoped_lock lock(Registry::get().mutex);
  std::erase(Registry::get().taps, tap_);
  --count;
}

void BundleCapture::warn_of_absent_kernels() const { tap_->warn_of_absent_kernels(); }

void BundleCapture::note_launch(const Kernel& kernel, const Specialization& call, const Device& device) {
  for (const std::shared_ptr<Tap>& tap : Registry::get().copy()) tap->take(kernel, call, device);
}

void BundleCapture::note_choice(const std::string& tuner, const runtime::ProblemClass& problem,
                                const std::string& candidate, bool has_won) {
  if (runtime::is_rehearsing) return;
  const Device& device = problem.device();
  const runtime::bundle::Occasion occasion = {
      tuner, problem.text(), concat(device.target()),
      has_won ? backend_of(device).model() : runtime::bundle::Occasion::untimed};
  for (const std::shared_ptr<Tap>& tap : Registry::get().copy()) tap->collection().add_winner(occasion, candidate);
}

}  // namespace kiln::dsl
