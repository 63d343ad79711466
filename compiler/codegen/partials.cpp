#include "compiler/codegen/partials.h"

#include "compiler/codegen/emit.h"
#include "compiler/codegen/emit_user_code.h"
#include "compiler/codegen/shared_memory.h"
#include "compiler/ir/buffer_range.h"

namespace kiln::compiler {
namespace {

mlir::Block& combiner_of(const Combination& combination) { return combination.op->getRegion(0).front(); }

/// Whether swapping the combiner's sides cannot change a bit of its result.
bool is_symmetric(const Combination& combination) {
  mlir::Block& body = combiner_of(combination);
  Operation* op = &body.front();
  return body.getNumArguments() == 2 && body.getOperations().size() == 2 &&
         op->hasTrait<mlir::OpTrait::IsCommutative>() && llvm::equal(op->getOperands(), body.getArguments()) &&
         body.getTerminator()->getOperand(0) == op->getResult(0);
}

}  // namespace

bool must_avoid_padding(const Combination& combination) {
  return llvm::any_of(combiner_of(combination), [](Operation& op) { return is_user_code(&op); });
}

Element combine(Thread& thread, const Combination& combination, const Element& first, const Element& second) {
  Instructions& ptx = thread.ptx;
  if (first.exists == ptx.getFalse()) return second;
  if (second.exists == ptx.getFalse()) return first;
  mlir::Block& body = combiner_of(combination);
  for (const auto [argument, part] :
       llvm::zip_equal(body.getArguments(), llvm::concat<const Register>(first.parts, second.parts))) {
    thread.define(argument, {part});
  }
  thread.combines_elements = ptx.choose(first.exists, second.exists, ptx.getFalse());
  emit_block(thread, body);
  thread.combines_elements = nullptr;
  Element both = {{}, ptx.either(first.exists, second.exists)};
  for (const auto [yielded, a, b] : llvm::zip_equal(body.getTerminator()->getOperands(), first.parts, second.parts)) {
    both.parts.push_back(ptx.choose(first.exists, ptx.choose(second.exists, thread[yielded][0], a), b));
  }
  return both;
}

Partials::Partials(Thread& thread, const Combination& combination)
    : thread_(&thread),
      combination_(&combination),
      layout_(layout_of(combination.sources[0])),
      values_(layout_.register_count()) {
  const TileIndex index = combination.index();
  const auto watch = [&](int axis) {
    Extent& extent = extents_.emplace_back(LinearMap(), index.size(axis));
    for (int bit = 0; bit < index.bits(); ++bit) extent.coordinates.push_back(index.coordinate(1U << bit, axis));
  };
  watch(combination.axis);
  for (int axis = 0; axis < index.rank(); ++axis) {
    if (axis != combination.axis && must_avoid_padding(combination)) watch(axis);
  }
  for (const Value source : combination.sources) {
    for (auto [parts, value] : llvm::zip_equal(values_, thread[source])) parts.push_back(value);
  }
}

std::optional<int> Partials::thread_bit(int bit) const {
  const std::optional<uint32_t> id = layout_.threads().preimage(1U << bit);
  return id ? std::optional(std::countr_zero(*id)) : std::nullopt;
}

Register Partials::exists(uint32_t index, uint32_t fixed) const {
  Instructions& ptx = thread_->ptx;
  Register is_inside = ptx.getTrue();
  for (const auto& [coordinates, size] : extents_) {
    LinearMap by_thread;
    for (const uint32_t column : layout_.threads().columns()) by_thread.push_back(coordinates(column & ~fixed));
    is_inside = ptx.choose(is_inside, thread_->is_below(by_thread, size - coordinates(index)), ptx.getFalse());
  }
  return is_inside;
}

Element Partials::element(uint32_t number) const { return {values_[number], exists(layout_.registers()(number), 0)}; }

SmallVector<std::array<Element, 2>> Partials::pairs(int bit) const {
  Instructions& ptx = thread_->ptx;
  const uint32_t mask = 1U << bit;
  const std::optional<int> lane = thread_bit(bit);
  SmallVector<std::array<Element, 2>> result;
  for (int number = 0; number < layout_.register_count(); ++number) {
    const uint32_t index = layout_.registers()(number);
    if ((index & mask) != 0) continue;
    Element low = {values_[number], exists(index, mask)},
            high = {values_[layout_.register_of(index | mask)], exists(index | mask, mask)};
    if (lane) {
      for (Register& part : high.parts) part = ptx.shuffle_xor(part, 1U << *lane);
      // Both lanes must get the same bits, so unless it cannot matter they put the two sides in the same order.
      if (combination_->is_scan || high.exists != ptx.getTrue() || !is_symmetric(*combination_)) {
        Register is_high = thread_->has_id_bit(*lane);
        for (auto [a, b] : llvm::zip(low.parts, high.parts))
          std::tie(a, b) = std::pair(ptx.choose(is_high, b, a), ptx.choose(is_high, a, b));
      }
    }
    result.push_back({std::move(low), std::move(high)});
  }
  return result;
}

Partials Partials::without(int bit, ArrayRef<Element> combined) const {
  Partials rest = *this;
  rest.layout_ = layout_.without(1U << bit);
  for (Extent& extent : rest.extents_) {
    SmallVector<uint32_t> columns(extent.coordinates.columns());
    columns.erase(columns.begin() + bit);
    extent.coordinates = LinearMap(columns);
  }
  rest.values_ = llvm::map_to_vector(combined, std::mem_fn(&Element::parts));
  return rest;
}

Partials Partials::moved_to(const Layout& layout) const {
  // The reader's registers come first, so that it reads vectors; then the lanes, which therefore spread over the banks.
  LinearMap offsets = layout.registers();
  for (const uint32_t column : layout.threads().columns()) {
    if (column != 0) offsets.push_back(column);
  }
  const SmallVector<int64_t> starts = combination_->scratch_offsets();
  SmallVector<SharedTile> tiles;
  for (const auto [part, source] : llvm::enumerate(combination_->sources)) {
    tiles.push_back({BufferRange::of(combination_->scratch).begin + starts[part], element_of(source), offsets});
    tiles.back().write(*thread_, layout_,
                       Registers(llvm::map_range(values_, [&](const Registers& parts) { return parts[part]; })));
  }
  thread_->ptx.barrier();
  Partials moved = *this;
  moved.layout_ = layout;
  moved.values_.assign(layout.register_count(), {});
  for (const SharedTile& tile : tiles) {
    for (auto [parts, value] : llvm::zip_equal(moved.values_, tile.read(*thread_, layout))) parts.push_back(value);
  }
  return moved;
}

}  // namespace kiln::compiler
