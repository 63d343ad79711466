// The explicit level: tiles in shared memory, async copies into them, and the barriers at which those are awaited.
//
// Both classes are rings, indexed by a turn that counts from 0 and wraps around them. They work on every target.
#pragma once

#include <kiln/view.h>

namespace kiln {

namespace dsl {
struct Stages;
}

/// Tells when copies have landed. Each turn has one `arrive`, and then at least one `wait`: before its slot's next
/// turn, and before the program ends. So do not fetch a turn that nothing will use.
///
/// Between roles, each that arrives at all does so once in every turn, and `wait` also orders what they did before.
class KILN_API Barrier {
 public:
  /// From 1 to 32 slots.
  explicit Barrier(int slots = 1, Location where = Location::current());
  /// One at which every program of the cluster arrives. It tells that a slot is free in all of them, and nothing else.
  static Barrier across_cluster(int slots = 1, Location where = Location::current());
  /// Without it, the turn is 0. Turns are below 2^32.
  Barrier operator[](Operand turn) const;

  /// Says that every copy of this turn has been started.
  void arrive(Location where = Location::current()) const;
  /// Returns once this turn has arrived and its copies have landed.
  void wait(Location where = Location::current()) const;

 private:
  friend dsl::Stages;

  Barrier(int slots, bool is_clusterwide, const Location& where);

  detail::Fixed number_;
  Scalar turn_;
};

/// A tile in shared memory, contiguous along its last axis. Its values are unspecified until written.
class KILN_API Shared {
 public:
  Shared(const Shape& shape, DType dtype, int slots = 1, Location where = Location::current());
  Shared operator[](Operand turn) const;
  /// The same memory, with the last two axes swapped.
  Shared transpose(Location where = Location::current()) const;

  /// These two keep their order, as a view's do.
  Tile load(Location where = Location::current()) const;
  void store(Operand value) const;

  /// Starts `store(view.load(indices))`. The tile must not be used until `barrier` has been waited for.
  void copy_async(const View& view, const Indices& indices, const Barrier& barrier,
                  Location where = Location::current()) const;
  /// Elements whose mask is false become zero.
  void copy_async(const View& view, const Indices& indices, Operand mask, const Barrier& barrier) const;
  /// A `copy_async` for which one program reads the view for its whole cluster, if all provably make it alike. The
  /// slot, and that of the barrier, must be free in all of them.
  void multicast_async(const View& view, const Indices& indices, const Barrier& barrier,
                       Location where = Location::current()) const;

 private:
  friend dsl::Stages;

  /// Twice the ring's number, and one more if it is transposed.
  detail::Fixed identity_;
  Scalar turn_;
};

}  // namespace kiln
