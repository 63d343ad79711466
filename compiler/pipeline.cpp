#include "compiler/pipeline.h"

#include <kiln/error.h>
#include <mlir/IR/Verifier.h>

#include "compiler/analysis/warp_groups.h"
#include "compiler/codegen/emit_groups.h"
#include "compiler/codegen/emit_kernel.h"
#include "compiler/codegen/libdevice.h"
#include "compiler/codegen/nvptx.h"
#include "compiler/ir/buffer_range.h"
#include "compiler/transforms/allocate_shared.h"
#include "compiler/transforms/assign_layouts.h"
#include "compiler/transforms/delay_waits.h"
#include "compiler/transforms/insert_barriers.h"
#include "compiler/transforms/isolate_roles.h"
#include "compiler/transforms/join_cluster.h"
#include "compiler/transforms/lower_conversions.h"
#include "compiler/transforms/lower_copies.h"
#include "compiler/transforms/narrow_indices.h"
#include "compiler/transforms/pipeline_loops.h"
#include "compiler/transforms/plan_dots.h"
#include "compiler/transforms/prove_multicasts.h"
#include "compiler/transforms/simplify.h"
#include "compiler/transforms/stage_stores.h"
#include "runtime/text.h"

namespace kiln::compiler {
namespace {

constexpr auto pipeline = std::to_array<Pass>({
    {"simplify", simplify},
    {"prove-multicasts", prove_multicasts, true},
    {"plan-dots", plan_dots, true},
    {"pipeline-loops", pipeline_loops, true},
    {"delay-waits", delay_waits, true},
    {"isolate-roles", isolate_roles, true},
    {"join-cluster", join_cluster, true},
    {"lower-copies", lower_copies, true},
    {"stage-stores", stage_stores, true},
    {"assign-layouts", assign_layouts},
    {"lower-conversions", lower_conversions},
    {"allocate-shared", allocate_shared},
    {"insert-barriers", insert_barriers},
    {"narrow-indices", narrow_indices},
});

void verify(tile::KernelOp kernel, const char* stage) {
  std::string problems;
  const mlir::ScopedDiagnosticHandler handler(kernel.getContext(),
                                              [&](mlir::Diagnostic& problem) { problems += problem.str() + "\n"; });
  if (mlir::failed(mlir::verify(kernel))) throw InternalError(concat("invalid IR after ", stage, ": ", problems));
}

bool uses_tensor_core_passes(tile::KernelOp kernel) {
  const auto find = [](Operation* op) {
    return isa<tile::DotOp, block::OpenOp, block::DotWaitOp, block::RoleOp>(op) ? mlir::WalkResult::interrupt()
                                                                                : mlir::WalkResult::advance();
  };
  return kernel.walk(find).wasInterrupted();
}

void lower(tile::KernelOp kernel, std::vector<Stage>* stages) {
  if (stages != nullptr) stages->clear();
  const auto finish_stage = [&](const char* name) {
    verify(kernel, name);
    if (stages != nullptr) stages->emplace_back(name, print(kernel, false));
  };
  finish_stage("trace");
  const bool has_products = uses_tensor_core_passes(kernel);
  for (const Pass& pass : pipeline) {
    if (pass.is_for_products && !has_products) continue;
    pass.run(kernel);
    finish_stage(pass.name);
  }
}

int shared_bytes_of(tile::KernelOp kernel) { return static_cast<int>(kernel.getSharedBytes().value_or(0)); }

/// "; the largest buffer is for gemm.cpp:12".
std::string largest_buffer(tile::KernelOp kernel) {
  block::AllocOp largest;
  kernel.walk([&](block::AllocOp alloc) {
    if (!largest || BufferRange::size_of(alloc) > BufferRange::size_of(largest)) largest = alloc;
  });
  const auto place = dyn_cast<mlir::FileLineColLoc>(largest.getLoc());
  return place ? concat("; the largest buffer is for ", place.getFilename().str(), ":", place.getLine()) : "";
}

/// Conversions take shared memory too, and how much is only known at the end. So where Kiln chooses the number of
/// stages, it may have to start again with one fewer.
mlir::OwningOpRef<tile::KernelOp> lower_to_fit(tile::KernelOp traced, std::vector<Stage>* stages) {
  const int available = architecture_of(traced).shared_bytes;
  for (uint32_t wanted = traced.getStages();;) {
    mlir::OwningOpRef<tile::KernelOp> kernel = traced.clone();
    kernel->setStages(wanted);
    lower(*kernel, stages);
    if (shared_bytes_of(*kernel) <= available) return kernel;
    const uint32_t used = uses_tensor_core_passes(traced) ? kernel->getStages() : 1;
    if (traced.getStages() != 0 || used <= 1) {
      throw ValueError(concat(traced.getTitle().str(), ": needs ", shared_bytes_of(*kernel),
                              " bytes of shared memory, and ", traced.getTarget().str(), " has ", available, "; use ",
                              used > 1 ? concat("fewer stages (now ", used, ") or ") : "", "smaller tiles",
                              largest_buffer(*kernel)));
    }
    wanted = used - 1;
  }
}

void generate_ptx(tile::KernelOp kernel, runtime::Binary& binary, std::vector<Stage>* stages) {
  const runtime::Architecture& architecture = runtime::architecture_of(binary.target);
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = create_module(context);
  Instructions instructions(*module, architecture);
  binary.entry = emit_kernel(instructions, kernel, binary.tensor_maps).getName();
  binary.ptx_version = instructions.ptx_version();
  link_libdevice(*module);
  const Nvptx nvptx(architecture, binary.ptx_version);
  nvptx.optimise(*module);
  drop_register_moves_beside_calls(*module);
  if (stages != nullptr) llvm::raw_string_ostream(stages->emplace_back("llvm", "").text) << *module;
  binary.ptx = nvptx.print(*module);
}

}  // namespace

std::span<const Pass> passes() { return pipeline; }

std::string print(tile::KernelOp kernel, bool with_locations) {
  std::string text;
  llvm::raw_string_ostream out(text);
  kernel->print(out, mlir::OpPrintingFlags().enableDebugInfo(with_locations));
  return text;
}

runtime::Binary compile(tile::KernelOp traced, Target target, std::vector<Stage>* stages) {
  traced.setTarget(target.name());
  const mlir::OwningOpRef<tile::KernelOp> lowered = lower_to_fit(traced, stages);
  tile::KernelOp kernel = *lowered;
  runtime::Binary binary;
  binary.name = kernel.getTitle();
  binary.target = target;
  binary.threads = WarpGroups(kernel).threads;
  binary.shared_bytes = shared_bytes_of(kernel);
  generate_ptx(kernel, binary, stages);
  return binary;
}

}  // namespace kiln::compiler
