#include "compiler/transforms/prove_multicasts.h"

#include "compiler/analysis/cluster_agreement.h"
#include "compiler/analysis/read_only.h"

namespace kiln::compiler {

void prove_multicasts(tile::KernelOp kernel) {
  SmallVector<block::CopyInOp> copies;
  kernel.walk([&](block::CopyInOp copy) {
    if (copy.getMulticast()) copies.push_back(copy);
  });
  if (copies.empty()) return;
  const ValueFacts facts(kernel);
  const llvm::DenseSet<Operation*> read_only = read_only_loads(kernel);
  for (block::CopyInOp copy : copies) copy.setMulticast(cluster_runs_alike(copy, facts, read_only));
}

}  // namespace kiln::compiler
