#include <kiln/error.h>
#include <kiln/warm_up.h>

#include <atomic>
#include <future>
#include <map>
#include <mutex>

#include "dsl/tuning/recording.h"
#include "runtime/housekeeping.h"
#include "runtime/parallel.h"
#include "runtime/unwritten_watch.h"

namespace kiln {
namespace dsl {
namespace {

struct Job {
  RecordedLaunch launch;
  /// Only a tuner launches it, and takes another candidate if it does not fit.
  bool is_candidate;
  std::exception_ptr failure = nullptr;
};

/// A compile reads no memory. A foreign stream may be gone by then, and scratch must be freed while it is not.
RecordedLaunch without_owners(RecordedLaunch launch) {
  launch.options.stream = {};
  for (Tensor& tensor : launch.tensors) {
    const Shape strides(tensor.strides().begin(), tensor.strides().end());
    tensor = Tensor::wrap(tensor.data(), tensor.shape(), strides, tensor.dtype(), tensor.device());
  }
  return launch;
}

/// Keeps one launch of each variant, since threads that were given the same one would only wait for each other.
class JobRecorder final : public Recorder {
 public:
  explicit JobRecorder(std::vector<Job>& jobs) : jobs_(jobs) {}

  void record(const Kernel& kernel, const LaunchOptions& options, std::span<const Argument> arguments,
              const Device& device) override {
    add(RecordedLaunch::of(kernel, options, arguments, device), false);
  }
  bool compiles_candidates() const override { return true; }
  void record_candidate(const Recording& recording) override {
    for (const RecordedLaunch& launch : recording.launches) add(launch, true);
  }

 private:
  using Identity = std::tuple<const Definition*, std::string, std::vector<uint64_t>>;

  void add(RecordedLaunch launch, bool is_candidate) {
    runtime::launches_are_held_back = true;
    const std::vector<Argument> arguments = launch.argument_list();
    const Specialization call(*definition_of(launch.kernel), arguments, ProgramOptions::of(launch.options),
                              launch.options.where);
    const auto [place, is_new] = places_.try_emplace(
        {&call.definition(), launch.options.device->name(), {call.key().begin(), call.key().end()}}, jobs_.size());
    if (is_new) jobs_.push_back({without_owners(std::move(launch)), is_candidate});
    jobs_[place->second].is_candidate &= is_candidate;
  }

  std::vector<Job>& jobs_;
  std::map<Identity, size_t> places_;
};

struct Discarder final : Launcher {
  void launch(const Variant& /*variant*/, const runtime::Launch& /*launch*/) override {}
};

void compile(Job& job) {
  try {
    Discarder discarder;
    const Interception interception(nullptr, &discarder);
    job.launch.replay();
  } catch (const ValueError&) {
    if (!job.is_candidate) job.failure = std::current_exception();
  } catch (...) {
    job.failure = std::current_exception();
  }
}

}  // namespace
}  // namespace dsl

class WarmUp::State {
 public:
  State(const std::function<void()>& work, size_t threads) {
    {
      dsl::JobRecorder recorder(jobs_);
      const dsl::Interception interception(&recorder, nullptr);
      const runtime::UnwrittenWatch watch;
      work();
      watch.warn_if_any_is_kept("a WarmUp");
    }
    // Where no thread can be started, this policy leaves the work to `wait`.
    compiling_ = std::async(std::launch::async | std::launch::deferred, [this, threads] { compile_all(threads); });
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { is_cancelled_ = true; }

  bool is_done() const { return is_done_; }

  void wait() {
    const std::scoped_lock lock(waiting_);
    if (compiling_.valid()) compiling_.get();
    for (const dsl::Job& job : std::exchange(jobs_, {})) {
      if (!failure_) failure_ = job.failure;
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void compile_all(size_t threads) {
    const runtime::ThreadHousekeepingPause pause;  // The program may be capturing a graph by now.
    const auto compile = [this](size_t job) {
      if (!is_cancelled_) dsl::compile(jobs_[job]);
    };
    runtime::run_in_parallel(jobs_.size(), compile, threads);
    is_done_ = true;
  }

  std::vector<dsl::Job> jobs_;
  std::atomic<bool> is_cancelled_ = false;
  std::atomic<bool> is_done_ = false;
  std::mutex waiting_;
  std::exception_ptr failure_;
  /// Last, since destroying it waits for the threads that use the rest.
  std::future<void> compiling_;
};

WarmUp::WarmUp(const std::function<void()>& work, int threads) {
  if (threads < 0) throw ValueError(concat("WarmUp: threads is ", threads, "; give a count, or 0 for every core"));
  state_ = std::make_unique<State>(work, threads);
}

WarmUp::~WarmUp() = default;

bool WarmUp::is_done() const { return state_->is_done(); }

void WarmUp::wait() const { state_->wait(); }

}  // namespace kiln
