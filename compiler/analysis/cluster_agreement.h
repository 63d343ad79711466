// What every program of a cluster does alike.
#pragma once

#include "compiler/analysis/value_facts.h"

namespace kiln::compiler {

/// True only if it is certain that all of them run `op` as often, and each time with the same operands.
bool cluster_runs_alike(Operation* op, const ValueFacts& facts, const llvm::DenseSet<Operation*>& read_only);

}  // namespace kiln::compiler
