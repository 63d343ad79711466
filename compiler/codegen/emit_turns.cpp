// They are `mbarrier`s. A target without those needs them only between groups, and gets a counter that runs through the
// arrivals of two phases and then starts again.
#include "compiler/codegen/emit_turns.h"

#include "compiler/codegen/emit_copy.h"
#include "compiler/codegen/shared_memory.h"
#include "compiler/ir/buffer_range.h"
#include "compiler/ir/role.h"
#include "runtime/text.h"

namespace kiln::compiler {
namespace {

using runtime::Architecture;

/// Those that come by `cp.async`, for which every thread has to report.
auto thread_copies(Value barriers) {
  return llvm::filter_to_vector(barriers.getUsers(), [](Operation* user) {
    auto copy = dyn_cast<block::CopyInOp>(user);
    return copy && !copy.getBulk();
  });
}

/// The blocks that arrive at each other's barriers.
int blocks_of(Value barriers) {
  auto kernel = barriers.getDefiningOp()->getParentOfType<tile::KernelOp>();
  return is_clusterwide(barriers) ? static_cast<int>(kernel.getCluster()) : 1;
}

/// Whether `test` holds for the users of any shared memory in the kernel around `op`.
bool any_allocation(Operation* op, const auto& test) {
  const auto find = [&](block::AllocOp alloc) {
    return test(users_of(alloc)) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return op->getParentOfType<tile::KernelOp>().walk(find).wasInterrupted();
}

/// Whether every thread arrives at barriers between groups, as it does if it stores for another group. One lane could
/// arrive for its warp, but racecheck cannot follow that once the assembler has dropped a needless `bar.warp.sync`.
bool hands_over_stores(Value barriers) {
  if (is_clusterwide(barriers)) return false;
  return any_allocation(barriers.getDefiningOp(), [&](const auto& users) {
    return llvm::any_of(users, [&](Operation* write) {
      const auto is_elsewhere = [&](Operation* user) { return role_of(user) != role_of(write); };
      const auto arrives = [&](Operation* user) { return isa<block::ArriveOp>(user) && !is_elsewhere(user); };
      return isa<block::WriteOp>(write) && llvm::any_of(users, is_elsewhere) &&
             llvm::any_of(barriers.getUsers(), arrives);
    });
  });
}

/// That end a phase.
int arrivals_at(Value barriers) {
  if (has_one_arrival(barriers)) return 1;
  if (!is_between_groups(barriers)) return warps_at(barriers.getDefiningOp()) * warp_size;
  llvm::SmallPtrSet<Operation*, 2> groups;
  int warps = 0;
  for (Operation* user : barriers.getUsers()) {
    if (isa<block::ArriveOp>(user) && groups.insert(role_of(user)).second) warps += warps_at(user);
  }
  return std::max(warps, 1) * (hands_over_stores(barriers) ? warp_size : blocks_of(barriers));
}

/// In the first thread.
void for_each_barrier(Thread& thread, Value barriers, const std::string& instruction) {
  Instructions& ptx = thread.ptx;
  for (int64_t number = 0; number < cast<block::BufferType>(barriers.getType()).getCount(); ++number) {
    ptx.assembly("@$1 " + instruction, {},
                 {barrier_address(ptx, barriers, ptx.getInt32(number)), ptx.CreateIsNull(ptx.thread_id())}, true);
  }
}

/// Whether the threads of this group themselves read memory that a bulk copy fills. An arrival alone can overtake
/// such a read, and let the copy start under it.
bool reads_bulk_stages(Operation* op) {
  const auto is_bulk = [](Operation* user) {
    auto copy = dyn_cast<block::CopyInOp>(user);
    return copy && copy.getBulk();
  };
  const auto is_by_threads = [&](Operation* user) {
    auto dot = dyn_cast<tile::DotOp>(user);
    return role_of(user) == role_of(op) && (isa<block::ReadOp>(user) || (dot && !dot.getAsync()));
  };
  return any_allocation(
      op, [&](const auto& users) { return llvm::any_of(users, is_bulk) && llvm::any_of(users, is_by_threads); });
}

/// Usually a lane arrives for its warp, at each block.
void arrive_by_warps(Instructions& ptx, Value barriers, Register barrier) {
  if (!thread_copies(barriers).empty()) ptx.assembly("cp.async.mbarrier.arrive.shared.b64 [$0];", {}, barrier, true);
  ptx.collective("bar.warp.sync -1;", {}, {});
  const int blocks = blocks_of(barriers);
  Register lane = ptx.CreateAnd(ptx.thread_id(), warp_size - 1);
  if (blocks > 1)
    barrier = ptx.apply("mapa.shared::cluster.u32", ptx.getInt32Ty(), {barrier, ptx.CreateAnd(lane, blocks - 1)});
  const std::string text = ptx.use(&Architecture::async_copy)
                               ? concat("mbarrier.arrive.shared", blocks > 1 ? "::cluster" : "", ".b64 _, [$0];")
                               : concat("red.release.cta.shared.inc.u32 [$0], ", 2 * arrivals_at(barriers) - 1, ";");
  const int lanes = hands_over_stores(barriers) ? warp_size : blocks;
  ptx.assembly("@$1 " + text, {}, {barrier, ptx.CreateICmpULT(lane, ptx.getInt32(lanes))}, true);
}

/// Sets `over` if the phase with the parity $1 has ended.
std::string phase_test(Instructions& ptx, Value barriers) {
  if (!ptx.use(&Architecture::async_copy)) {
    return concat(".reg .u32 seen;\n\tld.acquire.cta.shared.u32 seen, [$0];\n\tsetp.ge.u32 over, seen, ",
                  arrivals_at(barriers), ";\n\tselp.u32 seen, 1, 0, over;\n\tsetp.ne.u32 over, seen, $1;");
  }
  ptx.require(71);
  return concat("mbarrier.", ptx.use(&Architecture::bulk_copy) ? "try_wait" : "test_wait",
                ".parity.shared.b64 over, [$0], $1;");
}

}  // namespace

Register barrier_address(Instructions& ptx, Value barriers, Register number) {
  Register first = ptx.CreateAdd(shared_memory_address(ptx), ptx.getInt32(BufferRange::of(barriers).begin));
  return ptx.CreateAdd(ptx.CreateShl(number, 3), first);
}

bool has_one_arrival(Value barriers) { return !is_between_groups(barriers) && thread_copies(barriers).empty(); }

void emit_open(Thread& thread, block::OpenOp op) {
  Instructions& ptx = thread.ptx;
  for_each_barrier(thread, op.getBarriers(),
                   ptx.use(&Architecture::async_copy)
                       ? concat("mbarrier.init.shared.b64 [$0], ", arrivals_at(op.getBarriers()), ";")
                       : "st.shared.u32 [$0], 0;");
  if (ptx.use(&Architecture::bulk_copy)) ptx.assembly("fence.proxy.async.shared::cta;", {}, {}, true);
}

void emit_close(Thread& thread, block::CloseOp op) {
  for_each_barrier(thread, op.getBarriers(), "mbarrier.inval.shared.b64 [$0];");
}

void emit_arrive(Thread& thread, block::ArriveOp op) {
  Instructions& ptx = thread.ptx;
  Register barrier = barrier_address(ptx, op.getBarriers(), thread[op.getNumber()][0]);
  if (ptx.use(&Architecture::async_copy)) ptx.require(71);  // For the `_` in place of the barrier's state
  if (is_between_groups(op.getBarriers())) {
    if (reads_bulk_stages(op)) ptx.assembly("fence.proxy.async.shared::cta;", {}, {}, true);
    return arrive_by_warps(ptx, op.getBarriers(), barrier);
  }
  ptx.assembly(has_one_arrival(op.getBarriers()) ? "mbarrier.arrive.shared.b64 _, [$0];"
                                                 : "cp.async.mbarrier.arrive.noinc.shared.b64 [$0];",
               {}, barrier, true);
}

void emit_wait(Thread& thread, block::WaitOp op) {
  Instructions& ptx = thread.ptx;
  ptx.collective(
      concat("{\n\t.reg .pred over;\n\twait:\n\t", phase_test(ptx, op.getBarriers()), "\n\t@!over bra wait;\n\t}"), {},
      {barrier_address(ptx, op.getBarriers(), thread[op.getNumber()][0]), thread[op.getParity()][0]});
  for (Operation* copy : thread_copies(op.getBarriers())) {
    if (publish_stage(thread, cast<block::CopyInOp>(copy).getStage())) break;
  }
}

}  // namespace kiln::compiler
