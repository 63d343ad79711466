// With s slots, turn t waits for its slot, starts its products, and then refills the slot of turn t - 1 for turn
// t + s - 1. If the loop is itself inside one over tiles, the next tile's first turns are loaded before this tile's
// result is stored. With a role for the loads, the loop only waits for each slot and frees it again.
#include "compiler/transforms/pipeline_loops.h"

#include "compiler/analysis/cluster_agreement.h"
#include "compiler/analysis/copy_plan.h"
#include "compiler/analysis/flow.h"
#include "compiler/analysis/read_only.h"
#include "compiler/analysis/shared_pressure.h"
#include "compiler/transforms/late_product.h"
#include "compiler/transforms/overlap_products.h"
#include "compiler/transforms/producer_role.h"
#include "compiler/transforms/simplify.h"

namespace kiln::compiler {
namespace {

using Builder = mlir::ImplicitLocOpBuilder;

bool is_zero_bits(Value fill) {
  while (llvm::isa_and_present<tile::BroadcastOp, tile::ReshapeOp>(fill.getDefiningOp()))
    fill = fill.getDefiningOp()->getOperand(0);
  auto constant = fill.getDefiningOp<arith::ConstantOp>();
  if (!constant) return false;
  if (const auto real = dyn_cast<mlir::FloatAttr>(constant.getValue()))
    return real.getValue().bitcastToAPInt().isZero();
  return cast<mlir::IntegerAttr>(constant.getValue()).getValue().isZero();
}

bool feeds_a_factor(tile::LoadOp load) {
  return llvm::any_of(uses_through_computation(load), [](mlir::OpOperand* use) {
    auto write = dyn_cast<block::WriteOp>(use->getOwner());
    if (!write) return isa<tile::DotOp>(use->getOwner()) && use->getOperandNumber() < 2;
    return llvm::any_of(users_of(allocation_of(write.getBuffer())), llvm::IsaPred<tile::DotOp>);
  });
}

/// The first copies can be on their way while whatever comes before the loop loads and computes. Returns the operation
/// before which they can start, having moved what they need ahead of it. A role's rings share memory with nothing, so
/// they can pass anything.
Operation* earliest_start(scf::ForOp loop, ArrayRef<Value> inputs, bool is_for_role) {
  llvm::DenseSet<Value> needed(inputs.begin(), inputs.end());
  SmallVector<Operation*> moved;
  Operation* start = loop;
  for (Operation* op = loop->getPrevNode(); op != nullptr; op = op->getPrevNode()) {
    const bool is_needed = llvm::any_of(op->getResults(), [&](Value result) { return needed.contains(result); });
    const bool is_plain = op->getNumRegions() == 0 && mlir::isMemoryEffectFree(op);
    if (!is_plain && (is_needed || !(is_for_role || isa<tile::LoadOp>(op)))) break;
    if (is_needed) {
      needed.insert_range(op->getOperands());
      moved.push_back(op);
    } else {
      start = op;
    }
  }
  for (Operation* op : llvm::reverse(moved)) op->moveBefore(start);
  return start;
}

using Load = std::pair<tile::LoadOp, block::StageType>;

class Pipeliner {
 public:
  explicit Pipeliner(scf::ForOp loop)
      : loop_(loop),
        kernel_(loop->getParentOfType<tile::KernelOp>()),
        read_only_(read_only_loads(kernel_)),
        lookahead_(loop, read_only_) {}

  /// Returns the number of slots, which is 1 if nothing has changed.
  int run(int wanted_slots) {
    choose_loads();
    if (loads_.empty()) return 1;
    slots_ = wanted_slots != 0 ? wanted_slots : slots_that_fit();
    if (slots_ < 2) return 1;
    if (std::optional<ProducerRole> role = wanted_role()) {
      load_in_role(*role);
    } else {
      load_in_line();
    }
    return slots_;
  }

 private:
  void load_in_line() {
    find_tile_loop();
    std::optional<LateProduct> late = tiles_ || slots_ < LateProduct::least_slots ? std::nullopt : take_late_product();

    Builder builder(loop_.getLoc(), tiles_ ? tiles_ : earliest_start(loop_, lookahead_.inputs(), false));
    barriers_ = open_barriers(builder, slots_);
    for (const auto& [load, type] : loads_) feeds_.push_back(feed_for(builder, load, type));
    const Producer producer(lookahead_, feeds_, barriers_, slots_);
    const Value zero = constant_i32(builder, 0);
    SmallVector<Value> state = {zero, zero};  // The slot and the parity to read next, then the producer's.
    llvm::append_range(state, start_first(builder, producer, zero));
    Operation* started = builder.getInsertionPoint()->getPrevNode();
    if (tiles_) {
      tiles_ = carrying(tiles_, state);
      llvm::copy(tiles_.getRegionIterArgs().take_back(state.size()), state.begin());
    }
    loop_ = carrying(loop_, state);

    builder.setInsertionPointAfter(loop_);
    if (tiles_) start_next(builder, producer, loop_.getResults().take_back(state.size()));
    const mlir::ValueRange carried = loop_.getRegionIterArgs().take_back(state.size());
    Builder inside = Builder::atBlockBegin(loop_.getLoc(), loop_.getBody());
    const SmallVector<Value> stages = wait_for_slots(inside, carried);
    // The copies are started while the tensor cores are busy.
    if (Operation* busy = overlap_products(loop_, builder).busy) inside.setInsertionPointAfter(busy);
    yield_last(loop_, producer.take_turn(inside, loop_, carried));
    read_from(stages);
    if (tiles_) builder.setInsertionPointAfter(tiles_);
    block::CloseOp::create(builder, barriers_);
    if (late) {
      builder.setInsertionPointAfter(started);
      late->apply_in_line(builder, lookahead_, slots_);
    }
  }

  /// Also settles which loads are multicast.
  std::optional<ProducerRole> wanted_role() {
    if (!kernel_.getRoles() && kernel_.getCluster() == 1) return std::nullopt;
    std::optional<ProducerRole> role = ProducerRole::around(loop_, lookahead_, read_only_);
    if (!role) return std::nullopt;
    const ValueFacts facts(kernel_);
    const bool can_share = kernel_.getCluster() > 1 && architecture_of(kernel_).multicast;
    for (const auto& [load, type] : loads_) {
      const bool is_bulk = BulkCopy::is_possible(*Access::of(load), type, facts);
      are_all_bulk_ &= is_bulk;
      if (is_bulk && can_share && cluster_runs_alike(load, facts, read_only_)) multicast_.insert(load);
    }
    return kernel_.getRoles() || !multicast_.empty() ? role : std::nullopt;
  }

  ProducerRole::Supply supply_for(Builder& builder, ArrayRef<Load> loads) const {
    const bool is_shared = llvm::any_of(loads, [&](const Load& load) { return multicast_.contains(load.first); });
    ProducerRole::Supply supply = {{}, open_barriers(builder, slots_), open_barriers(builder, slots_, is_shared)};
    for (const auto& [load, type] : loads) supply.feeds.push_back(feed_for(builder, load, type));
    return supply;
  }

  void load_in_role(ProducerRole& role) {
    std::optional<LateProduct> late = role.is_nested() ? std::nullopt : take_late_product();
    Builder builder(loop_.getLoc(), earliest_start(role.outermost(), role.inputs(), true));
    SmallVector<ProducerRole::Supply, 2> supplies = {supply_for(builder, loads_)};
    if (late) supplies.emplace_back(supply_for(builder, Load(late->load(), late->stage_type()))).lags = true;
    barriers_ = supplies[0].landed;
    feeds_ = supplies[0].feeds;
    Operation* allocated = builder.getInsertionPoint()->getPrevNode();
    builder.setInsertionPoint(role.outermost());
    loop_ = role.carry_place(builder);

    const mlir::ValueRange place = loop_.getRegionIterArgs().take_back(2);
    Builder inside = Builder::atBlockBegin(loop_.getLoc(), loop_.getBody());
    const SmallVector<Value> stages = wait_for_slots(inside, place);
    yield_last(loop_, next_place(inside, place[0], place[1], slots_));
    builder.setInsertionPointAfter(loop_);
    const Overlap overlap = overlap_products(loop_, builder);
    supplies[0].lags = overlap.spans_turns;
    builder.setInsertionPointAfter(allocated);
    role.start(builder, supplies, slots_, are_all_bulk_);
    read_from(stages);

    inside.setInsertionPointAfter(overlap.spans_turns ? overlap.busy : last_reader());
    block::ArriveOp::create(inside, supplies[0].freed, place[0]);
    if (!late) return;
    inside.setInsertionPoint(loop_.getBody()->getTerminator());
    block::ArriveOp::create(inside, supplies[1].freed, place[0]);
    late->apply_beside_role(supplies[1].landed, supplies[1].feeds[0].ring, slots_);
  }

  /// Of the rings, in the loop's body.
  Operation* last_reader() {
    Operation* last = &loop_.getBody()->front();
    for (const Producer::Feed& feed : feeds_) {
      for (Operation* user : users_of(allocation_of(feed.ring))) {
        Operation* reader = loop_.getBody()->findAncestorOpInBlock(*user);
        if (reader != nullptr && last->isBeforeInBlock(reader)) last = reader;
      }
    }
    return last;
  }

  void choose_loads() {
    const ValueFacts facts(kernel_);
    for (tile::LoadOp load : loop_.getOps<tile::LoadOp>()) {
      if (!is_tensor(load) || !read_only_.contains(load) || !is_zero_bits(load.getFill()) || !feeds_a_factor(load))
        continue;
      const Access access = *Access::of(load);
      const block::StageType type = stage_for(access, facts);
      const bool is_async = BulkCopy::is_possible(access, type, facts) || ThreadCopy::of(access, type, facts);
      if (is_async && lookahead_.add(load->getOperands())) loads_.emplace_back(load, type);
    }
  }

  /// Its load is then no longer this pipeline's.
  std::optional<LateProduct> take_late_product() {
    // Its addresses are computed last, when the loop's loads have become reads of their rings.
    const SmallVector<Operation*> addressing = lookahead_.operations();
    const auto is_address = [&](const Load& load) { return llvm::is_contained(addressing, load.first); };
    if (loads_.size() < 2 || llvm::any_of(loads_, is_address)) return std::nullopt;
    std::optional<LateProduct> late = LateProduct::of(loop_);
    const auto* own = late ? llvm::find(loads_, std::pair(late->load(), late->stage_type())) : loads_.end();
    if (own == loads_.end()) return std::nullopt;
    loads_.erase(own);
    return late;
  }

  Producer::Feed feed_for(Builder builder, tile::LoadOp load, block::StageType type) const {
    builder.setLoc(load.getLoc());
    return {load, allocate_stage(builder, type, slots_), multicast_.contains(load)};
  }

  int slots_that_fit() {
    int64_t slot_bytes = 0;
    for (const auto& [load, type] : loads_) slot_bytes += llvm::alignTo(stage_layout(type).slot_bytes(), 1024);
    const bool is_async = llvm::any_of(loop_.getOps<tile::DotOp>(), [](tile::DotOp dot) { return dot.getAsync(); });
    const int64_t room = SharedPressure(kernel_).room_at(loop_) - 1024;
    // Without a producer, a second program on the SM hides more of a softmax than a late product does.
    const bool is_chain = !kernel_.getRoles() && LateProduct::of(loop_);
    return static_cast<int>(std::min<int64_t>(is_chain ? 2 : is_async ? 4 : 3, room / slot_bytes));
  }

  /// The loop around this one, if its next turn's loads follow from its counter.
  void find_tile_loop() {
    auto outer = dyn_cast<scf::ForOp>(loop_->getParentOp());
    if (!outer || !runs_to_its_end(outer)) return;
    Lookahead next_tile(outer, read_only_);
    if (!next_tile.add(lookahead_.inputs()) || !next_tile.carried().empty()) return;
    tiles_ = outer;
    tile_operations_ = next_tile.operations();
  }

  Producer::State start_tile(Builder& builder, const Producer& producer, Value counter, Value slot, Value exists) {
    mlir::IRMapping mapping;
    mapping.map(tiles_.getInductionVar(), counter);
    for (Operation* op : tile_operations_) builder.clone(*op, mapping);
    return producer.start(builder, loop_, mapping, slot, exists, slots_ - 1);
  }

  Producer::State start_first(Builder& builder, const Producer& producer, Value slot) {
    if (!tiles_)
      return producer.start(builder, loop_, {}, slot, arith::ConstantIntOp::create(builder, 1, 1), slots_ - 1);
    const Value begin = tiles_.getLowerBound();
    return start_tile(builder, producer, begin, slot,
                      arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, begin, tiles_.getUpperBound()));
  }

  void start_next(Builder& builder, const Producer& producer, mlir::ValueRange left) {
    const Value counter = tiles_.getInductionVar(), step = tiles_.getStep();
    const Value next =
        arith::MaxSIOp::create(builder, arith::AddIOp::create(builder, counter, step), tiles_.getLowerBound());
    SmallVector<Value> state(left.take_front(2));
    llvm::append_range(state, start_tile(builder, producer, next, left[0],
                                         has_next_turn(builder, counter, tiles_.getUpperBound(), step)));
    yield_last(tiles_, state);
  }

  /// `place` starts with the slot and the parity. Returns the slot of each ring.
  SmallVector<Value> wait_for_slots(Builder& builder, mlir::ValueRange place) {
    block::WaitOp::create(builder, barriers_, place[0], place[1]);
    SmallVector<Value> stages;
    for (const Producer::Feed& feed : feeds_)
      stages.push_back(block::SlotOp::create(builder, feed.ring.getType(), feed.ring, place[0]));
    for (const auto [feed, stage] : llvm::zip(feeds_, stages)) take_over_writes(feed.load, stage);
    return stages;
  }

  void read_from(ArrayRef<Value> stages) {
    for (auto [feed, stage] : llvm::zip(feeds_, stages)) {
      Builder builder(feed.load.getLoc(), feed.load);
      feed.load.replaceAllUsesWith(block::ReadOp::create(builder, feed.load.getType(), stage).getResult());
    }
  }

  /// A stage that only ever holds the load is the slot itself.
  static void take_over_writes(tile::LoadOp load, Value slot) {
    for (Operation* user : llvm::to_vector(load->getUsers())) {
      auto write = dyn_cast<block::WriteOp>(user);
      auto alloc = write ? write.getBuffer().getDefiningOp<block::AllocOp>() : nullptr;
      if (!alloc || alloc.getType() != slot.getType() || alloc->getNextNode() != write || alloc.getSlots() != 1 ||
          llvm::count_if(users_of(alloc), llvm::IsaPred<block::WriteOp, block::CopyInOp>) != 1) {
        continue;
      }
      write->erase();
      alloc->replaceAllUsesWith(mlir::ValueRange(slot));
      alloc->erase();
    }
  }

  scf::ForOp loop_;
  tile::KernelOp kernel_;
  llvm::DenseSet<Operation*> read_only_;
  Lookahead lookahead_;
  SmallVector<Load> loads_;
  llvm::DenseSet<Operation*> multicast_;
  bool are_all_bulk_ = true;
  int slots_ = 1;
  scf::ForOp tiles_;
  SmallVector<Operation*> tile_operations_;
  Value barriers_;
  SmallVector<Producer::Feed> feeds_;
};

/// A loop that uses the explicit level is left as its author wrote it.
bool is_candidate(scf::ForOp loop) {
  const auto is_explicit = [](Operation* op) {
    auto wait = dyn_cast<block::DotWaitOp>(op);
    auto dot = dyn_cast<tile::DotOp>(op);
    const bool is_awaited_later = dot && dot.getAsync() && !isa<block::DotWaitOp>(op->getNextNode());
    return isa<block::CopyInOp, block::ArriveOp>(op) || (wait && wait.getPending() > 0) || is_awaited_later
               ? mlir::WalkResult::interrupt()
               : mlir::WalkResult::advance();
  };
  return runs_to_its_end(loop) && !loop.walk(is_explicit).wasInterrupted();
}

}  // namespace

void pipeline_loops(tile::KernelOp kernel) {
  // Pipelining replaces loops, so each is found again through one of its products.
  llvm::MapVector<Operation*, tile::DotOp> products;
  kernel.walk([&](tile::DotOp dot) {
    if (isa<scf::ForOp>(dot->getParentOp())) products.insert({dot->getParentOp(), dot});
  });
  if (products.empty()) return;
  int most = 1;
  for (const tile::DotOp dot : llvm::make_second_range(products)) {
    auto loop = cast<scf::ForOp>(dot->getParentOp());
    if (is_candidate(loop)) most = std::max(most, Pipeliner(loop).run(static_cast<int>(kernel.getStages())));
  }
  kernel.setStages(most);
  simplify(kernel);
}

}  // namespace kiln::compiler
