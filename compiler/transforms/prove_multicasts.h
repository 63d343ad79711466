#pragma once

#include "compiler/ir/dialects.h"

namespace kiln::compiler {

/// A copy stays a multicast only if every block of the cluster provably makes it alike. Otherwise each copies for
/// itself.
void prove_multicasts(tile::KernelOp kernel);

}  // namespace kiln::compiler
