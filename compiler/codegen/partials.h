// The partial results of a reduction or a scan, as one bit of the axis after another is combined away.
#pragma once

#include "compiler/codegen/thread.h"
#include "compiler/ir/combination.h"

namespace kiln::compiler {

/// One scalar of each source. A combiner has no identity to pad with, so an element says whether it exists.
struct Element {
  Registers parts;
  Register exists;
};

/// Whether the combiner has the user's code, which might fault or never end on padding.
bool must_avoid_padding(const Combination& combination);

/// Emits the combiner for two elements. If only one exists, it is the result.
Element combine(Thread& thread, const Combination& combination, const Element& first, const Element& second);

/// A tile of elements in a layout. Its index is the source's with the combined bits removed.
class Partials {
 public:
  /// The sources themselves.
  Partials(Thread& thread, const Combination& combination);

  const Layout& layout() const { return layout_; }
  ArrayRef<Registers> values() const { return values_; }
  /// The index bits that belong to the axis.
  uint32_t axis_bits() const { return ~extents_[0].coordinates.ignored_inputs() & ((1U << layout_.index_bits()) - 1); }
  /// The bit of the thread's number that an index bit comes from, if it is not in registers.
  std::optional<int> thread_bit(int bit) const;
  Element element(uint32_t number) const;

  /// For each register of the layout without `bit`: the element that has the bit clear, and the one that has it set.
  /// The bit is in registers or lanes.
  SmallVector<std::array<Element, 2>> pairs(int bit) const;
  /// The partials without `bit`, given one element for each of `pairs(bit)`.
  Partials without(int bit, ArrayRef<Element> combined) const;
  /// The same in another layout, by way of the scratch buffer and one barrier.
  Partials moved_to(const Layout& layout) const;

 private:
  struct Extent {
    /// From the index to the lowest coordinate along an axis that the element covers.
    LinearMap coordinates;
    int64_t size;
  };

  /// `fixed` are bits of the index that are taken from `index` even if they are a thread's.
  Register exists(uint32_t index, uint32_t fixed) const;

  Thread* thread_;
  const Combination* combination_;
  Layout layout_;
  /// The combined axis, and the others too if the combiner must avoid padding.
  SmallVector<Extent, 1> extents_;
  /// For each register, its parts.
  SmallVector<Registers> values_;
};

}  // namespace kiln::compiler
