// Emits reductions and scans: within registers, then by shuffles, and across warps through one barrier.
#include "compiler/codegen/emit.h"
#include "compiler/codegen/partials.h"

namespace kiln::compiler {
namespace {

class Combiner {
 public:
  Combiner(Thread& thread, const Combination& combination)
      : thread_(thread),
        ptx_(thread.ptx),
        combination_(combination),
        is_reversed_(combination.is_scan && cast<tile::ScanOp>(combination.op).getReverse()) {}

  SmallVector<Registers> reduce() {
    Partials partials = reduced_within_warps({thread_, combination_});
    if (partials.axis_bits() != 0) partials = reduced_within_warps(partials.moved_to(within_warps(partials, true)));
    return SmallVector<Registers>(partials.values());
  }

  SmallVector<Registers> scan() {
    const Partials elements(thread_, combination_);
    SmallVector<Registers> results;
    for (const auto& [number, before] : llvm::enumerate(all_before(elements))) {
      Element own = elements.element(number);
      if (!must_avoid_padding(combination_)) own.exists = ptx_.getTrue();
      results.push_back(combine(thread_, combination_, before, own).parts);
    }
    return results;
  }

 private:
  Partials totals(const Partials& partials, int bit, ArrayRef<std::array<Element, 2>> pairs) {
    return partials.without(bit, llvm::map_to_vector(pairs, [&](const std::array<Element, 2>& pair) {
                              return combine(thread_, combination_, pair[is_reversed_ ? 1 : 0],
                                             pair[is_reversed_ ? 0 : 1]);
                            }));
  }

  Partials reduced_within_warps(Partials partials) {
    while (true) {
      const uint32_t in_registers = partials.axis_bits() & partials.layout().registers().reach();
      const uint32_t next =
          in_registers != 0 ? in_registers : partials.axis_bits() & LinearMap(partials.layout().lanes()).reach();
      if (next == 0) return partials;
      partials = totals(partials, std::countr_zero(next), partials.pairs(std::countr_zero(next)));
    }
  }

  /// The layout in which no bit of the axis is a warp's. Two go to registers, since one vector reads them; with
  /// `use_lanes` the others go to lanes that hold copies.
  static Layout within_warps(const Partials& partials, bool use_lanes) {
    SmallVector<uint32_t> threads(partials.layout().threads().columns());
    int moved = 0;
    for (uint32_t& column : llvm::drop_begin(threads, lane_bits)) {
      if ((column & partials.axis_bits()) == 0) continue;
      auto* idle = std::find(threads.begin(), threads.begin() + lane_bits, 0U);
      if (use_lanes && moved++ >= 2 && idle != threads.begin() + lane_bits) *idle = column;
      column = 0;
    }
    return {partials.layout().index_bits(), LinearMap(threads)};
  }

  /// For each register, the combination of all the elements that the scan meets earlier.
  SmallVector<Element> all_before(const Partials& partials) {
    const Layout& layout = partials.layout();
    if (partials.axis_bits() == 0) {
      return llvm::map_to_vector(partials.values(),
                                 [&](const Registers& any) { return Element{any, ptx_.getFalse()}; });
    }
    const int bit = std::countr_zero(partials.axis_bits());
    const std::optional<int> thread_bit = partials.thread_bit(bit);
    if (thread_bit >= lane_bits) return all_before_across_warps(partials);

    const SmallVector<std::array<Element, 2>> pairs = partials.pairs(bit);
    const Partials coarse = totals(partials, bit, pairs);
    const SmallVector<Element> before_pair = all_before(coarse);
    const LinearMap to_pair = LinearMap::without(layout.index_bits(), 1U << bit);
    SmallVector<Element> before;
    for (int number = 0; number < layout.register_count(); ++number) {
      const uint32_t index = layout.registers()(number), pair = coarse.layout().register_of(to_pair(index));
      Register is_high = thread_bit ? thread_.has_id_bit(*thread_bit) : ptx_.getInt1((index >> bit & 1) != 0);
      Element neighbour = pairs[pair][is_reversed_ ? 1 : 0];
      neighbour.exists =
          ptx_.choose(is_reversed_ ? ptx_.CreateNot(is_high) : is_high, neighbour.exists, ptx_.getFalse());
      before.push_back(combine(thread_, combination_, before_pair[pair], neighbour));
    }
    return before;
  }

  /// Every warp scans the totals of all of them, and keeps its own.
  SmallVector<Element> all_before_across_warps(const Partials& partials) {
    const Layout &layout = partials.layout(), gathered = within_warps(partials, false);
    const SmallVector<Element> all = all_before(partials.moved_to(gathered));
    SmallVector<int> warp_bits;
    for (int bit = lane_bits; bit < layout.threads().input_bits(); ++bit) {
      if ((layout.threads().columns()[bit] & partials.axis_bits()) != 0) warp_bits.push_back(bit);
    }
    SmallVector<Element> before;
    for (int number = 0; number < layout.register_count(); ++number) {
      const auto own = [&](auto field) {
        return thread_.select_by_id(warp_bits, [&](uint32_t id) {
          return field(all[gathered.register_of(layout.registers()(number) ^ layout.threads()(id))]);
        });
      };
      Element& element = before.emplace_back(Registers(), own([](const Element& each) { return each.exists; }));
      for (size_t part = 0; part < combination_.sources.size(); ++part) {
        element.parts.push_back(own([&](const Element& each) { return each.parts[part]; }));
      }
    }
    return before;
  }

  Thread& thread_;
  Instructions& ptx_;
  const Combination& combination_;
  bool is_reversed_;
};

}  // namespace

void emit_combination(Thread& thread, const Combination& combination) {
  Combiner combiner(thread, combination);
  const SmallVector<Registers> elements = combination.is_scan ? combiner.scan() : combiner.reduce();
  for (const mlir::OpResult result : combination.op->getResults()) {
    thread.define(result, Registers(llvm::map_range(
                              elements, [&](const Registers& parts) { return parts[result.getResultNumber()]; })));
  }
}

}  // namespace kiln::compiler
