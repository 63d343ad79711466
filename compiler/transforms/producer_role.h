// Builds a role that fills a loop's rings. It runs its own copy of the loop, and of the loops around that.
#pragma once

#include "compiler/transforms/producer.h"

namespace kiln::compiler {

class ProducerRole {
 public:
  using Builder = mlir::ImplicitLocOpBuilder;

  /// Rings whose slots land and are freed together. In each turn, the loop arrives at that turn's slot of `freed`.
  struct Supply {
    SmallVector<Producer::Feed> feeds;
    Value landed;
    Value freed;
    /// That arrival frees the slot of the turn before.
    bool lags = false;
  };

  /// Empty unless the kernel has room for a role, and the role can follow the loops by itself.
  static std::optional<ProducerRole> around(scf::ForOp loop, const Lookahead& lookahead,
                                            const llvm::DenseSet<Operation*>& read_only);

  bool is_nested() const { return levels_.size() > 1; }
  scf::ForOp outermost() const { return levels_.back().loop; }
  /// What it needs from before the outermost loop.
  ArrayRef<Value> inputs() const { return inputs_; }

  /// Returns the innermost loop, which now carries two more values through all its runs: a slot and a parity, from 0.
  scf::ForOp carry_place(Builder& before);
  /// `is_bulk` says that one thread can start every copy.
  void start(Builder& before, ArrayRef<Supply> supplies, int slots, bool is_bulk) const;

 private:
  struct Level {
    scf::ForOp loop;
    SmallVector<Operation*> operations;
    SmallVector<unsigned> carried;
  };
  using Turn = llvm::function_ref<SmallVector<Value>(Builder&, const mlir::IRMapping&, mlir::ValueRange place)>;

  /// Returns the place afterwards.
  SmallVector<Value> follow(Builder& builder, size_t level, mlir::IRMapping& mapping, mlir::ValueRange place,
                            Turn turn) const;

  /// The innermost is first.
  SmallVector<Level> levels_;
  SmallVector<Value> inputs_;
};

}  // namespace kiln::compiler
