// Turns the handles of the explicit level into values of the IR.
#pragma once

#include <kiln/dot.h>

#include "dsl/trace/site.h"

namespace kiln::dsl {

struct Stages {
  /// A slot of a ring, as a value with a `block.stage` type.
  static Traced read(Site& site, const Shared& shared);
  /// That, or a tile.
  static Traced read(Site& site, const Factor& factor);
  static const Location& where(const Factor& factor) { return factor.where_; }

  struct Phase {
    Value barriers, slot, parity;
  };
  static Phase read(Site& site, const Barrier& barrier);
};

/// Throws if the finished trace waits for a barrier at which nothing arrives.
void check_barriers_can_complete(const Trace& trace);

}  // namespace kiln::dsl
