#include <kiln/error.h>
#include <kiln/tuner.h>

#include <cstdio>
#include <set>

#include "dsl/bundle/capture.h"
#include "dsl/tuning/choices.h"
#include "dsl/tuning/race.h"
#include "runtime/environment.h"
#include "runtime/unwritten_watch.h"
#include "runtime/warning.h"
#include "runtime/winners.h"

namespace kiln {
namespace dsl {
namespace {

bool is_captured(const Recording& recording) {
  return std::ranges::any_of(recording.launches, [](const RecordedLaunch& launch) {
    return backend_of(*launch.options.device).is_capturing(launch.options.stream.handle());
  });
}

bool does_work(const Recording& recording) {
  return std::ranges::any_of(recording.launches, [](const RecordedLaunch& launch) {
    const Grid& grid = launch.options.grid;
    return grid.x > 0 && grid.y > 0 && grid.z > 0;
  });
}

/// One call's search for a candidate. It holds no lock while the user's code runs.
class Search {
 public:
  Search(const std::string& tuner, std::span<const std::string> candidates, const ProblemClass& problem, Choice& choice,
         size_t default_candidate, const std::function<void(size_t)>& launch)
      : tuner_(tuner),
        candidates_(candidates),
        problem_(problem),
        choice_(choice),
        default_(default_candidate),
        order_({default_candidate}),
        recordings_(candidates.size(), launch) {
    for (size_t candidate = 0; candidate < candidates.size(); ++candidate) {
      if (candidate != default_candidate) order_.push_back(candidate);
    }
  }

  size_t choose(bool may_tune) {
    if (const auto stored = stored_winner(); stored && fits(*stored)) return choice_.winner.set(*stored);
    try {
      if (may_tune && can_time_now()) {
        if (const auto winner = tune()) return *winner;
      }
    } catch (const Untunable& reason) {
      give_up(reason.what());
    }
    if (const auto known = choice_.untuned[default_].get(); known && fits(*known)) return *known;
    return choice_.untuned[default_].set(first_that_fits());
  }

  size_t first_that_fits() {
    for (const size_t candidate : order_) {
      if (fits(candidate)) return candidate;
    }
    // One reason for all is a fault of the call, and not of the candidates.
    const auto refusal = [&](size_t candidate) { return *recordings_.recorded(candidate).refusal; };
    if (std::ranges::all_of(order_, [&](size_t candidate) { return refusal(candidate) == refusal(default_); }))
      throw ValueError(refusal(default_));
    std::string message = concat(tuner_, ": no candidate fits on ", problem_.device(), "; add one that does:");
    for (size_t candidate = 0; candidate < candidates_.size(); ++candidate)
      message += concat("\n  ", candidates_[candidate], ": ", refusal(candidate));
    throw ValueError(message);
  }

  /// Gives `recorder` the candidate that a call is likely to launch, which it returns, and the others too if that call
  /// will time them. Empty if that candidate is refused at once.
  std::optional<size_t> hand_over(Recorder& recorder, std::optional<size_t> known, bool will_tune) {
    const std::optional<size_t> settled = known ? known : stored_winner();
    const size_t likely = settled.value_or(default_);
    if (will_tune && !settled) {
      for (const size_t other : std::span(order_).subspan(1)) recorder.record_candidate(recordings_.recorded(other));
    }
    // Last, since the tuner's function is always called last with the candidate that is returned.
    const Recording& recording = recordings_.recorded(likely);
    if (recording.refusal) return std::nullopt;
    recorder.record_candidate(recording);
    return likely;
  }

 private:
  bool fits(size_t candidate) { return !recordings_.compiled(candidate).refusal; }

  runtime::Contest contest() const {
    const Device& gpu = problem_.device();
    return {tuner_, backend_of(gpu).model(), concat(gpu.target()), problem_.text(), candidates_};
  }

  std::optional<size_t> stored_winner() const {
    return problem_.device().is_cuda() ? runtime::find_winner(contest()) : std::nullopt;
  }

  /// Looks at one candidate, so that the others are not even traced during a capture.
  bool can_time_now() {
    for (const size_t candidate : order_) {
      const Recording& recording = recordings_.recorded(candidate);
      if (!recording.refusal) return does_work(recording) && !is_captured(recording);
    }
    return false;
  }

  /// Empty if nothing can be timed in this call.
  std::optional<size_t> tune() {
    try {
      recordings_.compile_all();
    } catch (const OutOfMemoryError&) {
      throw Untunable(concat(problem_.device(), " has no room for the temporaries of all candidates at once"));
    }
    std::vector<Trial> trials(candidates_.size());
    std::vector<size_t> runners;
    std::vector<const Recording*> recordings;
    for (const size_t candidate : order_) {
      const Recording& recording = recordings_.compiled(candidate);
      if (is_captured(recording)) return std::nullopt;
      trials[candidate] = {candidates_[candidate], {}, recording.refusal.value_or("")};
      if (recording.refusal) continue;
      if (does_work(recording)) {
        runners.push_back(candidate);
        recordings.push_back(&recording);
      } else {
        trials[candidate].refusal = "it launches nothing";
      }
    }
    if (runners.empty()) return std::nullopt;

    // Outside the lock, since it waits for the user's work, and a framework's allocator may take locks of its own.
    std::optional<Sandbox> sandbox;
    if (runners.size() > 1) sandbox.emplace(problem_.device(), recordings);
    const runtime::TimingLock lock;
    if (const auto other = choice_.winner.get(); other && fits(*other)) return other;
    if (const auto stored = stored_winner(); stored && fits(*stored)) return choice_.winner.set(*stored);
    size_t winner = runners.front();
    if (sandbox) {
      const Race race = run_race(*sandbox, runners.size());
      for (size_t place = 0; place < runners.size(); ++place)
        trials[runners[place]].microseconds = race.microseconds[place];
      winner = runners[race.winner];
    }
    runtime::store_winner(contest(), winner);
    if (runtime::environment("KILN_TUNE_LOG") == "1") print_trials(trials, winner);
    const std::scoped_lock guard(choice_.mutex);
    choice_.trials = std::move(trials);
    return choice_.winner.set(winner);
  }

  /// In one write, so that other threads' and processes' lines stay out of it.
  void print_trials(const std::vector<Trial>& trials, size_t winner) const {
    std::string text = concat("kiln: tuned ", tuner_, " for ", problem_.text(), "\n");
    for (size_t candidate = 0; candidate < trials.size(); ++candidate) {
      const Trial& trial = trials[candidate];
      const std::string outcome = trial.microseconds
                                      ? concat(std::fixed, std::setprecision(1), *trial.microseconds, " us")
                                  : trial.refusal.empty() ? "no rival"
                                                          : "skipped: " + trial.refusal;
      text += concat("  ", trial.candidate, ": ", outcome, candidate == default_ ? ", the default" : "",
                     candidate == winner ? ", the winner" : "", "\n");
    }
    std::fputs(text.c_str(), stderr);
  }

  void give_up(const std::string& reason) {
    recordings_.forget();
    choice_.is_untunable = true;
    runtime::warn_once("tuner " + tuner_, concat(tuner_, " is not tuned, and uses its default, since ", reason));
  }

  const std::string& tuner_;
  std::span<const std::string> candidates_;
  const ProblemClass& problem_;
  Choice& choice_;
  size_t default_;
  /// The default, and then the others.
  std::vector<size_t> order_;
  Recordings recordings_;
};

}  // namespace
}  // namespace dsl

class detail::ErasedTuner::State {
 public:
  State(std::string tuner, std::vector<std::string> texts, TunerOptions given)
      : name(std::move(tuner)), candidates(std::move(texts)), options(given), choices(candidates.size()) {}

  bool tunes(const dsl::ProblemClass& problem, const dsl::Choice& choice) const {
    return tuning() >= (options.on_request ? Tuning::all : Tuning::standard) && problem.device().is_cuda() &&
           !choice.is_untunable;
  }

  const std::string name;
  const std::vector<std::string> candidates;
  const TunerOptions options;
  dsl::Choices choices;
};

detail::ErasedTuner::ErasedTuner(std::string name, std::vector<std::string> candidates, TunerOptions options) {
  if (candidates.empty()) throw ValueError(concat(name, ": a tuner needs at least one candidate"));
  std::set<std::string_view> seen;
  for (const std::string& candidate : candidates) {
    if (!seen.insert(candidate).second)
      throw ValueError(concat(name, ": two candidates are both ", candidate, "; remove one"));
  }
  state_ = std::make_shared<State>(std::move(name), std::move(candidates), options);
}

size_t detail::ErasedTuner::run(Problem problem, size_t default_candidate,
                                const std::function<void(size_t)>& launch) const {
  State& state = *state_;
  if (default_candidate >= state.candidates.size()) {
    throw ValueError(concat(state.name, ": the default is at position ", default_candidate, ", and the candidates' ",
                            "positions are 0 to ", state.candidates.size() - 1));
  }
  const dsl::ProblemClass problem_class(state.name, problem);
  dsl::Choice& choice = state.choices.get(problem_class);
  std::optional<size_t> known = choice.winner.get();
  const bool tunes = !known && state.tunes(problem_class, choice);
  dsl::Recorder* const recorder = dsl::ThreadLaunches::current().recorder;
  if (recorder != nullptr && recorder->compiles_candidates()) [[unlikely]] {
    dsl::Search search(state.name, state.candidates, problem_class, choice, default_candidate, launch);
    if (!known && !tunes) known = choice.untuned[default_candidate].get();
    if (const auto likely = search.hand_over(*recorder, known, tunes)) return *likely;
  }
  // While launches are only recorded, this tuner's inputs may not have been computed.
  const bool may_tune = tunes && recorder == nullptr;
  if (!known && !may_tune) known = choice.untuned[default_candidate].get();
  const auto used = [&](size_t candidate) {
    if (dsl::BundleCapture::is_on()) [[unlikely]] {
      dsl::BundleCapture::note_choice(state.name, problem_class, state.candidates[candidate],
                                      choice.winner.get() == candidate);
    }
    return candidate;
  };
  if (known) {
    const uint64_t launched = dsl::ThreadLaunches::current().count;
    try {
      launch(*known);
      return used(*known);
    } catch (const ValueError&) {
      // What fitted one problem of the class need not fit all. Another may take over unless some of the work is done.
      if (dsl::ThreadLaunches::current().count != launched) throw;
    }
  }
  const runtime::UnwrittenWatch watch;
  const size_t chosen = [&] {
    dsl::Search search(state.name, state.candidates, problem_class, choice, default_candidate, launch);
    return known ? search.first_that_fits() : search.choose(may_tune);
  }();
  launch(chosen);
  watch.warn_if_any_is_kept("the tuner " + state.name);
  return used(chosen);
}

std::vector<Trial> detail::ErasedTuner::trials(Problem problem) const {
  dsl::Choice& choice = state_->choices.get(dsl::ProblemClass(state_->name, problem));
  const std::scoped_lock lock(choice.mutex);
  return choice.trials;
}

}  // namespace kiln
