#include "compiler/transforms/producer_role.h"

#include "compiler/analysis/warp_groups.h"
#include "compiler/limits.h"

namespace kiln::compiler {

std::optional<ProducerRole> ProducerRole::around(scf::ForOp loop, const Lookahead& lookahead,
                                                 const llvm::DenseSet<Operation*>& read_only) {
  auto kernel = loop->getParentOfType<tile::KernelOp>();
  if (!kernel.getOps<block::RoleOp>().empty() || kernel.getWarps() + warps_together > max_warps || has_exits(kernel))
    return std::nullopt;
  ProducerRole role;
  const auto add = [&](scf::ForOp each, const Lookahead& needs) {
    role.levels_.push_back({each, needs.operations(), SmallVector<unsigned>(needs.carried())});
    role.inputs_ = needs.inputs();
  };
  add(loop, lookahead);
  while (role.outermost()->getParentOp() != kernel) {
    auto outer = dyn_cast<scf::ForOp>(role.outermost()->getParentOp());
    if (!outer || !runs_to_its_end(outer)) return std::nullopt;
    Lookahead needs(outer, read_only);
    if (!needs.add(role.inputs_)) return std::nullopt;
    add(outer, needs);
  }
  return role;
}

scf::ForOp ProducerRole::carry_place(Builder& before) {
  SmallVector<Value> place(2, constant_i32(before, 0));
  scf::ForOp outer;
  for (Level& level : llvm::reverse(levels_)) {
    level.loop = carrying(level.loop, place);
    if (outer) yield_last(outer, level.loop.getResults().take_back(2));
    outer = level.loop;
    llvm::copy(outer.getRegionIterArgs().take_back(2), place.begin());
  }
  return outer;
}

SmallVector<Value> ProducerRole::follow(Builder& builder, size_t level, mlir::IRMapping& mapping,
                                        mlir::ValueRange place, Turn turn) const {
  const auto mapped = [&](Value value) { return mapping.lookupOrDefault(value); };
  auto [loop, operations, carried] = levels_[level];
  SmallVector<Value> state(place);
  for (const unsigned position : carried) state.push_back(mapped(loop.getInitArgs()[position]));
  auto copy = scf::ForOp::create(builder, mapped(loop.getLowerBound()), mapped(loop.getUpperBound()),
                                 mapped(loop.getStep()), state);
  mapping.map(loop.getInductionVar(), copy.getInductionVar());
  for (const auto [position, value] : llvm::zip(carried, copy.getRegionIterArgs().drop_front(2)))
    mapping.map(loop.getRegionIterArg(position), value);

  Builder inside = Builder::atBlockEnd(builder.getLoc(), copy.getBody());
  for (Operation* op : operations) inside.clone(*op, mapping);
  place = copy.getRegionIterArgs().take_front(2);
  state = level == 0 ? turn(inside, mapping, place) : follow(inside, level - 1, mapping, place, turn);
  for (const unsigned position : carried) state.push_back(mapped(loop.getYieldedValues()[position]));
  scf::YieldOp::create(inside, state);
  return copy.getResults().take_front(2);
}

void ProducerRole::start(Builder& before, ArrayRef<Supply> supplies, int slots, bool is_bulk) const {
  constexpr int bulk_registers = 40, thread_registers = 56;
  auto role = block::RoleOp::create(before, is_bulk ? 1 : warps_together, is_bulk ? bulk_registers : thread_registers);
  Builder builder = Builder::atBlockEnd(before.getLoc(), &role.getBodyRegion().emplaceBlock());
  const auto turn = [&](Builder& inside, const mlir::IRMapping& mapping, mlir::ValueRange place) {
    const SmallVector<Value> next = next_place(inside, place[0], place[1], slots);
    for (const Supply& supply : supplies) {
      // It waits for the round before, which for a new barrier counts as just ended.
      const mlir::ValueRange freeing = supply.lags ? mlir::ValueRange(next) : place;
      block::WaitOp::create(inside, supply.freed, freeing[0],
                            arith::XOrIOp::create(inside, freeing[1], constant_i32(inside, 1)));
      fill_slot(inside, supply.feeds, mapping, supply.landed, place[0]);
    }
    return next;
  };
  mlir::IRMapping mapping;
  follow(builder, levels_.size() - 1, mapping, SmallVector<Value>(2, constant_i32(builder, 0)), turn);
}

}  // namespace kiln::compiler
