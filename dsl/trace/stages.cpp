#include "dsl/trace/stages.h"

#include "compiler/ir/buffer_range.h"
#include "dsl/trace/address.h"
#include "dsl/trace/operands.h"

namespace kiln {
namespace dsl {
namespace {

namespace block = compiler::block;

constexpr int most_slots = 32;

mlir::ImplicitLocOpBuilder builder_at(Site& site, int slots) {
  if (slots < 1 || slots > most_slots) site.fail<ValueError>("a ring has 1 to ", most_slots, " slots, not ", slots);
  mlir::ImplicitLocOpBuilder builder(site.trace().location(site.where()), site.builder());
  return builder;
}

Tile turn_of(const Operand& turn) {
  Site site("[]", turn.where());
  const Traced index = as_index(site, site.read(turn));
  if (index.rank() != 0) site.fail<ValueError>("a turn is a scalar, and this is ", index);
  return site.tile(convert(site, index, u32));
}

/// The slot of a turn, and how often the ring has gone round before it.
std::pair<Value, Value> place_of(Site& site, const Traced& turn, int64_t slots) {
  const Value count = constant_like(site, turn, slots);
  return {site.create<arith::RemUIOp>(turn.value, count), site.create<arith::DivUIOp>(turn.value, count)};
}

/// Other programs reach this memory at any time, so it is set up once, and stays until all have ended.
void share_with_cluster(Site& site, Value shared) {
  Trace& trace = site.trace();
  if (compiler::allocation_of(shared)->getBlock() != trace.kernel().getBody())
    site.fail<ValueError>("what a cluster shares must be declared outside every loop, branch and role");
  if (trace.returns) site.fail<ValueError>("a cluster's programs end together, so use if_ instead of return_if");
  trace.shares_with_cluster = true;
}

block::CopyInOp start_copy(Site& site, const Shared& shared, const View& view, const Indices& indices,
                           const Operand* mask, const Barrier& barrier) {
  const Traced stage = Stages::read(site, shared);
  const Address address(site, view, indices);
  if (address.dtype != stage.dtype)
    site.fail<TypeError>("a copy cannot convert the view's ", address.dtype, " to ", stage, "; use load and store");
  if (ArrayRef(address.shape) != stage.shape())
    site.fail<ValueError>("the indices select ", bracketed(address.shape), ", and the shared tile is ", stage);
  const Stages::Phase phase = Stages::read(site, barrier);
  return site.create<block::CopyInOp>(address.view, address.indices, address.slices, address.mask(site, mask),
                                      address.fitted(site, zero(site, address.dtype)), stage.value, phase.barriers,
                                      phase.slot);
}

}  // namespace

Traced Stages::read(Site& site, const Shared& shared) {
  const Traced turn = site.read(shared.turn_);
  const Traced ring = site.trace().rings[shared.identity_.value() / 2];
  auto type = llvm::cast<block::StageType>(ring.value.getType());
  if (shared.identity_.value() % 2 != 0) type = compiler::transposed(type);
  const int64_t slots = compiler::allocation_of(ring.value).getSlots();
  return {site.create<block::SlotOp>(type, ring.value, place_of(site, turn, slots).first), ring.dtype};
}

Traced Stages::read(Site& site, const Factor& factor) {
  return factor.shared_ != nullptr ? read(site, *factor.shared_) : site.read(*factor.tile_);
}

Stages::Phase Stages::read(Site& site, const Barrier& barrier) {
  const Traced turn = site.read(barrier.turn_);
  const Value barriers = site.trace().rings[barrier.number_.value()].value;
  const auto [slot, round] = place_of(site, turn, llvm::cast<block::BufferType>(barriers.getType()).getCount());
  return {barriers, slot, site.create<arith::AndIOp>(round, constant_like(site, turn, 1))};
}

void check_barriers_can_complete(const Trace& trace) {
  trace.kernel().walk([](block::WaitOp wait) {
    if (llvm::any_of(wait.getBarriers().getUsers(), llvm::IsaPred<block::ArriveOp>)) return;
    const auto place = llvm::cast<mlir::FileLineColLoc>(wait.getLoc());
    throw ValueError(concat(place.getFilename().str(), ":", place.getLine(), ": wait: this would never return, since ",
                            "nothing arrives at the barrier; call arrive() for each turn, after its copies"));
  });
}

}  // namespace dsl

using namespace dsl;

Barrier::Barrier(int slots, Location where) : Barrier(slots, false, where) {}
Barrier Barrier::across_cluster(int slots, Location where) { return {slots, true, where}; }

Barrier::Barrier(int slots, bool is_clusterwide, const Location& where) : turn_(turn_of({0, where})) {
  Site site("Barrier", where);
  mlir::ImplicitLocOpBuilder builder = builder_at(site, slots);
  number_ = site.trace().rings.size();
  site.trace().rings.push_back({compiler::open_barriers(builder, slots, is_clusterwide)});
  if (is_clusterwide) share_with_cluster(site, site.trace().rings.back().value);
}

Barrier Barrier::operator[](Operand turn) const {
  Barrier at = *this;
  at.turn_ = turn_of(turn);
  return at;
}

void Barrier::arrive(Location where) const {
  Site site("arrive", where);
  const Stages::Phase phase = Stages::read(site, *this);
  site.create<block::ArriveOp>(phase.barriers, phase.slot);
}

void Barrier::wait(Location where) const {
  Site site("wait", where);
  const Stages::Phase phase = Stages::read(site, *this);
  site.create<block::WaitOp>(phase.barriers, phase.slot, phase.parity);
}

Shared::Shared(const Shape& shape, DType dtype, int slots, Location where) : turn_(turn_of({0, where})) {
  Site site("Shared", where);
  if (shape.empty()) site.fail<ValueError>("a shared tile needs an axis; use the shape {1}");
  site.tile_type(shape, dtype);
  const auto type =
      site.builder().getType<block::StageType>(shape, site.element_type(dtype), static_cast<int>(shape.size()) - 1);
  mlir::ImplicitLocOpBuilder builder = builder_at(site, slots);
  identity_ = 2 * site.trace().rings.size();
  site.trace().rings.push_back({compiler::allocate_stage(builder, type, slots), dtype});
}

Shared Shared::operator[](Operand turn) const {
  Shared at = *this;
  at.turn_ = turn_of(turn);
  return at;
}

Shared Shared::transpose(Location where) const {
  Site site("transpose", where);
  if (const Traced stage = Stages::read(site, *this); stage.rank() < 2)
    site.fail<ValueError>("this needs two axes, and the shared tile is ", stage);
  Shared swapped = *this;
  swapped.identity_ = identity_.value() ^ 1;
  return swapped;
}

Tile Shared::load(Location where) const {
  Site site("load", where);
  const Traced stage = Stages::read(site, *this);
  return site.tile({site.create<block::ReadOp>(site.tile_type(stage.shape(), stage.dtype), stage.value), stage.dtype});
}

void Shared::store(Operand value) const {
  Site site("store", value.where());
  const Traced stage = Stages::read(site, *this);
  site.create<block::WriteOp>(broadcast(site, adapt(site, site.read(value), stage.dtype), stage.shape()).value,
                              stage.value);
}

void Shared::copy_async(const View& view, const Indices& indices, const Barrier& barrier, Location where) const {
  Site site("copy_async", where);
  start_copy(site, *this, view, indices, nullptr, barrier);
}

void Shared::copy_async(const View& view, const Indices& indices, Operand mask, const Barrier& barrier) const {
  Site site("copy_async", mask.where());
  start_copy(site, *this, view, indices, &mask, barrier);
}

void Shared::multicast_async(const View& view, const Indices& indices, const Barrier& barrier, Location where) const {
  Site site("multicast_async", where);
  block::CopyInOp copy = start_copy(site, *this, view, indices, nullptr, barrier);
  share_with_cluster(site, copy.getStage());
  share_with_cluster(site, copy.getBarriers());
  copy.setMulticast(true);
}

}  // namespace kiln
