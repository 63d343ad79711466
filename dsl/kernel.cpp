#include <kiln/error.h>
#include <kiln/kernel.h>

#include "dsl/bundle/capture.h"
#include "dsl/interceptor.h"
#include "dsl/promotion.h"
#include "dsl/variants.h"
#include "runtime/launch_watch.h"
#include "runtime/unwritten_watch.h"

namespace kiln {
namespace {

std::array<uint32_t, 3> checked_grid(const dsl::Specialization& call, const Grid& grid) {
  const std::array sizes = {grid.x, grid.y, grid.z};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] >= 0 && sizes[axis] <= compiler::max_grid[axis]) continue;
    call.fail<ValueError>("the grid's ", "xyz"[axis], " size is ", sizes[axis], ", and must be from 0 to ",
                          compiler::max_grid[axis], axis == 0 ? "" : "; put the longest axis first");
  }
  if (const int cluster = call.options().cluster; (grid.x & (cluster - 1)) != 0)
    call.fail<ValueError>("the grid's x size is ", grid.x, ", and must be a multiple of the cluster's ", cluster);
  return {static_cast<uint32_t>(grid.x), static_cast<uint32_t>(grid.y), static_cast<uint32_t>(grid.z)};
}

Device checked_device(const dsl::Specialization& call, const std::optional<Device>& requested) {
  if (call.device() == nullptr) return requested ? *requested : Device::best();
  if (requested && *requested != *call.device()) {
    call.fail<ValueError>("the launch names ", *requested, ", and its tensors are on ", *call.device());
  }
  return *call.device();
}

void check_scalars_fit(const dsl::Specialization& call, std::span<const dsl::FitRequirement> requirements) {
  for (const auto& [argument, dtype, where] : requirements) {
    const Literal& value = call.arguments()[argument].literal();
    if (dsl::fits(value, dtype)) continue;
    call.fail<ValueError>("argument ", argument + 1, " is ", dsl::to_string(value), ", which does not fit the ", dtype,
                          " that it meets at ", dsl::prefix(where), "convert one of them with .to()");
  }
}

void note_skipped_writes(std::span<const Argument> arguments, const dsl::Writes& writes) {
  size_t view = 0;
  for (const Argument& argument : arguments) {
    for (const Tensor& tensor : argument.tensors()) {
      if (writes.views[view++]) runtime::UnwrittenWatch::note_skipped_write(tensor);
    }
  }
}

}  // namespace

struct Kernel::State {
  dsl::Definition definition;
  dsl::Variants variants;
};

Kernel::Kernel(std::string name, detail::Signature signature, Location where) : state_(std::make_shared<State>()) {
  if (signature.parameters.size() > dsl::max_parameters) {
    throw ValueError(concat(dsl::prefix(where), name, ": a kernel has at most ", dsl::max_parameters, " parameters"));
  }
  state_->definition = {std::move(name), std::move(signature), where};
}

std::shared_ptr<const dsl::Definition> definition_of(const Kernel& kernel) {
  return {kernel.state_, &kernel.state_->definition};
}

const std::string& Kernel::name() const { return state_->definition.name; }

void Kernel::launch(const LaunchOptions& options, std::span<const Argument> arguments) const {
  const dsl::Specialization call(state_->definition, arguments, dsl::ProgramOptions::of(options), options.where);
  const std::array<uint32_t, 3> grid = checked_grid(call, options.grid);
  const Device device = checked_device(call, options.device);
  if (device.is_meta()) call.fail<ValueError>("cannot run on the meta device, which has no memory; use compile()");
  dsl::ThreadLaunches& thread = dsl::ThreadLaunches::current();
  if (thread.recorder != nullptr) [[unlikely]] {
    {
      const dsl::Interception for_the_body(nullptr, nullptr);
      note_skipped_writes(arguments, state_->variants.trace(call, device));
    }
    ++thread.count;
    return thread.recorder->record(*this, options, arguments, device);
  }
  const dsl::Variant& variant = state_->variants.get(call, device, options.stream.handle());
  check_scalars_fit(call, variant.requirements);
  const runtime::Launch launch = {grid, options.stream.handle(), call.parameters(), call.memory(),
                                  variant.uses_addresses};
  const bool is_empty = grid[0] == 0 || grid[1] == 0 || grid[2] == 0;
  if (thread.launcher != nullptr) [[unlikely]] {
    if (!is_empty) thread.launcher->launch(variant, launch);
    return;
  }
  if (dsl::BundleCapture::is_on()) [[unlikely]] {
    dsl::BundleCapture::note_launch(*this, call, device);
  }
  runtime::Reports& reports = backend_of(device).reports();
  reports.before_launch(options.stream.handle());
  if (is_empty) return;
  ++thread.count;
  if (runtime::LaunchWatch::is_on()) [[unlikely]] {
    return runtime::LaunchWatch::launch(
        {name(), device, *variant.function, launch, variant.reports ? &*variant.reports : nullptr}, state_, arguments);
  }
  if (variant.reports) return reports.launch(*variant.function, launch, *variant.reports);
  variant.function->launch(launch);
}

CompiledKernel Kernel::compile(const CompileOptions& options, std::span<const Argument> arguments) const {
  const dsl::Specialization call(state_->definition, arguments, dsl::ProgramOptions::of(options), options.where);
  return dsl::compile_for_inspection(call, options.target ? *options.target : checked_device(call, {}).target());
}

}  // namespace kiln
