#include "compiler/codegen/emit_kernel.h"

#include <llvm/ADT/TypeSwitch.h>

#include "compiler/analysis/copy_plan.h"
#include "compiler/analysis/read_only.h"
#include "compiler/codegen/conversion.h"
#include "compiler/codegen/emit.h"
#include "compiler/codegen/emit_copy.h"
#include "compiler/codegen/emit_debug.h"
#include "compiler/codegen/emit_groups.h"
#include "compiler/codegen/emit_turns.h"
#include "compiler/codegen/source_lines.h"
#include "compiler/path_text.h"

namespace kiln::compiler {
namespace {

constexpr unsigned global_address_space = 1;

llvm::Function& declare_entry(Instructions& ptx, tile::KernelOp kernel, size_t maps) {
  SmallVector<llvm::Type*> words;
  for (const Type type : kernel.getBody()->getArgumentTypes()) {
    const auto view = dyn_cast<tile::ViewType>(type);
    words.push_back(view ? cast<llvm::Type>(ptx.getPtrTy(global_address_space)) : ptx.getInt64Ty());
    if (view) words.append(2 * size_t{view.getFacts().rank}, ptx.getInt64Ty());
  }
  words.append(maps, ptx.getPtrTy());
  auto* entry = llvm::Function::Create(llvm::FunctionType::get(ptx.getVoidTy(), words, false),
                                       llvm::GlobalValue::ExternalLinkage, symbol_for(kernel.getTitle()), ptx.module());
  for (llvm::Argument& map : llvm::drop_begin(entry->args(), words.size() - maps)) {
    map.addAttrs(llvm::AttrBuilder(ptx.getContext())
                     .addByValAttr(llvm::ArrayType::get(ptx.getInt8Ty(), runtime::tensor_map_bytes))
                     .addAlignmentAttr(runtime::tensor_map_alignment)
                     .addAttribute("nvvm.grid_constant"));
  }
  entry->setCallingConv(llvm::CallingConv::PTX_Kernel);
  // Left to itself, the assembler fits one more block by spilling, or by delaying loads that were to be in flight
  // together.
  entry->addFnAttr("nvvm.minctasm", "1");
  entry->setDoesNotThrow();
  entry->setConvergent();
  return *entry;
}

void bind_raw_view(Thread& thread, tile::RawOp op) {
  Register address = op.getView() ? thread.views.at(op.getView()).address : nullptr;
  thread.views[op] = {address, {}, {thread.ptx.getInt64(1)}};
}

void bind_parameters(Thread& thread, tile::KernelOp kernel, llvm::Function& entry, ArrayRef<runtime::TensorMap> maps) {
  Instructions& ptx = thread.ptx;
  llvm::Argument* word = entry.arg_begin();
  for (const Value parameter : kernel.getBody()->getArguments()) {
    const auto type = dyn_cast<tile::ViewType>(parameter.getType());
    if (!type) {
      Register bits = ptx.CreateTrunc(word++, ptx.getIntNTy(parameter.getType().getIntOrFloatBitWidth()));
      thread.define(parameter, {ptx.CreateBitCast(bits, register_type(ptx, parameter.getType()))});
      continue;
    }
    ViewRegisters& view = thread.views[parameter];
    view.address = word++;
    for (int axis = 0; axis < type.getFacts().rank; ++axis) view.sizes.push_back(word++);
    for (int axis = 0; axis < type.getFacts().rank; ++axis, ++word) {
      view.strides.push_back(type.getFacts().stride_is_unit(axis) ? Register{ptx.getInt64(1)} : word);
    }
  }
  for (const runtime::TensorMap& map : maps) thread.tensor_maps.emplace_back(map, word++);
}

void emit(Thread& thread, Operation* operation) {
  Instructions& ptx = thread.ptx;
  const auto widened = [&](Register value) { return ptx.CreateZExt(value, ptx.getInt64Ty()); };
  llvm::TypeSwitch<Operation*>(operation)
      .Case([&](tile::ProgramIdOp op) { thread.define(op, {widened(ptx.block_id(op.getAxis()))}); })
      .Case([&](tile::NumProgramsOp op) { thread.define(op, {widened(ptx.grid_size(op.getAxis()))}); })
      .Case([&](tile::SizeOp op) { thread.define(op, {thread.views.at(op.getView()).sizes[op.getAxis()]}); })
      .Case([&](tile::StrideOp op) { thread.define(op, {thread.views.at(op.getView()).strides[op.getAxis()]}); })
      .Case([&](tile::CheckOp op) { emit_check(thread, op); })
      .Case([&](tile::PrintOp op) { emit_print(thread, op); })
      .Case([&](tile::ArangeOp op) { emit_arange(thread, op); })
      .Case<tile::BroadcastOp, tile::ReshapeOp, tile::ResizeOp, tile::PermuteOp, tile::JoinOp, tile::SplitOp>(
          [&](Operation* op) { emit_rearrangement(thread, op); })
      .Case<tile::LoadOp, tile::StoreOp>([&](Operation* op) { emit_global_access(thread, *Access::of(op)); })
      .Case([&](tile::AtomicOp op) { emit_atomic(thread, op); })
      .Case([&](tile::RawOp op) { bind_raw_view(thread, op); })
      .Case([&](tile::AddressOp op) {
        thread.define(op, {ptx.CreatePtrToInt(thread.views.at(op.getView()).address, ptx.getInt64Ty())});
      })
      .Case<tile::ReduceOp, tile::ScanOp>([&](Operation* op) { emit_combination(thread, *Combination::of(op)); })
      .Case([&](scf::ForOp op) { emit_loop(thread, op); })
      .Case([&](scf::IfOp op) { emit_branch(thread, op); })
      .Case([&](tile::ExitOp op) { emit_exit(thread, op); })
      .Case<scf::YieldOp, tile::YieldOp>([](Operation*) {})
      .Case([&](tile::DotOp op) { emit_dot(thread, op); })
      .Case([&](block::DotWaitOp op) { emit_dot_wait(thread, op); })
      .Case([&](block::CopyInOp op) { emit_copy_in(thread, op); })
      .Case([&](block::CopyOutOp op) { emit_copy_out(thread, op); })
      .Case([&](block::DrainOp op) { emit_drain(thread, op); })
      .Case([&](block::OpenOp op) { emit_open(thread, op); })
      .Case([&](block::CloseOp op) { emit_close(thread, op); })
      .Case([&](block::ArriveOp op) { emit_arrive(thread, op); })
      .Case([&](block::WaitOp op) { emit_wait(thread, op); })
      .Case([&](block::AllocOp op) { emit_allocation(thread, op); })
      .Case([&](block::SlotOp op) { emit_slot(thread, op); })
      .Case([&](block::ShuffleOp op) { emit_shuffle(thread, op); })
      .Case([&](block::LookupOp op) { emit_shared_lookup(thread, op); })
      .Case([&](block::CountOp op) { emit_shared_count(thread, op); })
      .Case([&](block::WriteOp op) { emit_shared_write(thread, op); })
      .Case([&](block::ReadOp op) { emit_shared_read(thread, op); })
      .Case([&](block::BarrierOp op) { emit_barrier(thread, op); })
      .Case([&](block::RoleOp op) { emit_role_start(thread, op); })
      .Case([&](block::ClusterSyncOp) { emit_cluster_sync(ptx); })
      .Default([&](Operation* op) { emit_elementwise(thread, op); });
}

void emit_at_its_line(Thread& thread, Operation& op) {
  thread.ptx.SetCurrentDebugLocation(thread.lines(op.getLoc()));
  emit(thread, &op);
}

/// In one branch, which the other warps skip.
void emit_for_the_leader(Thread& thread, ArrayRef<Operation*> ops) {
  Instructions& ptx = thread.ptx;
  if (ops.empty()) return;
  llvm::BasicBlock *leads = ptx.new_block("leader"), *after = ptx.new_block("after_leader");
  ptx.CreateCondBr(thread.is_leader(), leads, after);
  ptx.SetInsertPoint(leads);
  for (Operation* op : ops) emit_at_its_line(thread, *op);
  ptx.CreateBr(after);
  ptx.SetInsertPoint(after);
}

}  // namespace

void emit_block(Thread& thread, mlir::Block& block) {
  const llvm::DebugLoc outer = thread.ptx.getCurrentDebugLocation();
  SmallVector<Operation*> leaders;
  for (Operation& op : block) {
    if (is_for_the_leader(op)) {
      leaders.push_back(&op);
      continue;
    }
    if (!isa<block::SlotOp>(op)) emit_for_the_leader(thread, std::exchange(leaders, {}));
    emit_at_its_line(thread, op);
  }
  emit_for_the_leader(thread, leaders);
  thread.ptx.SetCurrentDebugLocation(outer);
}

llvm::Function& emit_kernel(Instructions& ptx, tile::KernelOp kernel, std::vector<runtime::TensorMap>& maps) {
  maps = tensor_maps_of(kernel);
  llvm::Function& entry = declare_entry(ptx, kernel, maps.size());
  SourceLines lines(entry, kernel.getLoc());
  ptx.SetInsertPoint(llvm::BasicBlock::Create(ptx.getContext(), "entry", &entry));
  ptx.SetCurrentDebugLocation(lines(kernel.getLoc()));
  Thread thread(ptx, lines, kernel);
  thread.read_only_loads = read_only_loads(kernel);
  bind_parameters(thread, kernel, entry, maps);
  emit_groups(thread, kernel, entry);
  lines.finish();
  return entry;
}

}  // namespace kiln::compiler
