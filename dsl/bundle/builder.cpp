#include <kiln/bundle_builder.h>

#include "dsl/bundle/capture.h"
#include "dsl/bundle/collection.h"
#include "runtime/bundle/state.h"

namespace kiln {
namespace {

void add_call(dsl::Collection& collection, const Kernel& kernel, const dsl::Specialization& call,
              std::optional<Target> only) {
  collection.add(
      kernel, call,
      only ? std::vector{*only} : collection.targets_for(call.device() != nullptr ? *call.device() : Device::meta()));
}

}  // namespace

struct BundleBuilder::State : dsl::Collection {
  using Collection::Collection;
};

BundleBuilder::BundleBuilder(std::vector<Target> targets) : state_(std::make_shared<State>(std::move(targets))) {}

void BundleBuilder::add(const Kernel& kernel, const CompileOptions& options, std::span<const Argument> arguments) {
  const dsl::Specialization call(*definition_of(kernel), arguments, dsl::ProgramOptions::of(options), options.where);
  add_call(*state_, kernel, call, options.target);
}

void BundleBuilder::add_general(const Kernel& kernel, const CompileOptions& options,
                                std::span<const Argument> arguments) {
  dsl::Specialization call(*definition_of(kernel), arguments, dsl::ProgramOptions::of(options), options.where);
  call.forget_layouts();
  add_call(*state_, kernel, call, options.target);
}

void BundleBuilder::add_winner_text(const std::string& tuner, Problem problem, std::string winner,
                                    std::optional<Target> target) {
  state_->add_winner({tuner, runtime::ProblemClass(tuner, problem).text(), target ? concat(*target) : "", ""},
                     std::move(winner));
}

void BundleBuilder::merge(const Bundle& bundle) { state_->merge(*bundle.state_->contents); }

void BundleBuilder::record(const std::function<void()>& work, const std::vector<std::string>& names) {
  const dsl::BundleCapture capture(state_, names);
  work();
  capture.warn_of_absent_kernels();
}

std::string BundleBuilder::to_bytes() const { return state_->bytes(); }

void BundleBuilder::save(const std::string& path) const { state_->save(path); }

}  // namespace kiln
