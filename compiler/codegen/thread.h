// The state of one thread's code while it is emitted: which registers hold each value.
#pragma once

#include "compiler/analysis/value_facts.h"
#include "compiler/codegen/instructions.h"
#include "compiler/codegen/source_lines.h"
#include "compiler/ir/access.h"
#include "runtime/tensor_map.h"

namespace kiln::compiler {

/// A view's parameters. Sizes and strides are i64.
struct ViewRegisters {
  Register address = nullptr;
  Registers sizes;
  Registers strides;
};

class Thread {
 public:
  Thread(Instructions& instructions, SourceLines& source_lines, tile::KernelOp kernel)
      : ptx(instructions), lines(source_lines), facts(kernel) {}

  /// One register for each of the value's layout. A scalar has one.
  const Registers& operator[](Value value) const { return values_.at(value); }
  void define(Value value, Registers registers) { values_[value] = std::move(registers); }

  /// `map` applied to this thread's number, as an i32.
  Register apply_to_id(const LinearMap& map);
  /// Along one axis, the coordinate of the element in register 0. Another register's coordinate is this plus a
  /// constant.
  Register first_coordinate(Value tile, int axis);
  /// Whether this thread is the first of those that hold the same elements.
  Register owns(const Layout& layout);
  /// Whether a register holds an element of the tile, and not padding.
  Register is_real(Value tile, int number);
  /// Both: true in exactly one thread and register for each element.
  Register is_responsible(Value tile, int number) {
    return ptx.choose(is_real(tile, number), owns(layout_of(tile)), ptx.getFalse());
  }

  /// From here on, threads and warps are numbered within this group.
  void enter(const Instructions::Group& group) {
    ptx.set_group(group);
    warp_number_ = nullptr;
  }
  /// In a form that the assembler knows to be the same across the warp.
  Register warp_number();
  /// True in one thread of the group, and always in the same one.
  Register is_leader();
  /// The address of the kernel's parameter.
  Register tensor_map(const runtime::TensorMap& map) const;

  /// Whether `map` of this thread's number is below `limit`. A constant where all threads agree.
  Register is_below(const LinearMap& map, int64_t limit);
  Register has_id_bit(int bit) { return ptx.CreateIsNotNull(ptx.CreateAnd(ptx.thread_id(), 1U << bit)); }
  /// `candidate(id)` for this thread's own setting of the given bits of its number.
  Register select_by_id(ArrayRef<int> bits, llvm::function_ref<Register(uint32_t id)> candidate, uint32_t chosen = 0);

  Instructions& ptx;
  SourceLines& lines;
  const ValueFacts facts;
  llvm::DenseMap<Value, ViewRegisters> views;
  std::vector<std::pair<runtime::TensorMap, Register>> tensor_maps;
  /// The loads of memory that cannot change while the kernel runs.
  llvm::DenseSet<Operation*> read_only_loads;
  /// While a combiner is emitted: whether both its sides are elements, and not padding. Otherwise null.
  Register combines_elements = nullptr;

 private:
  llvm::DenseMap<Value, Registers> values_;
  Register warp_number_ = nullptr;
};

/// The words that one instruction moves for these elements, and back.
Registers to_words(Instructions& ptx, ArrayRef<Register> elements);
Registers from_words(Instructions& ptx, ArrayRef<Register> words, llvm::Type* element);

}  // namespace kiln::compiler
