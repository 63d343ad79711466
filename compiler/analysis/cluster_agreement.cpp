#include "compiler/analysis/cluster_agreement.h"

#include <llvm/ADT/SetVector.h>

#include "compiler/ir/loop.h"

namespace kiln::compiler {
namespace {

/// Whether it is `program_id(0)`, perhaps in another type that holds it.
bool is_position(Value value) {
  while (llvm::isa_and_present<arith::TruncIOp, arith::ExtUIOp, arith::ExtSIOp>(value.getDefiningOp()) &&
         value.getType().getIntOrFloatBitWidth() >= 32) {
    value = value.getDefiningOp()->getOperand(0);
  }
  auto id = value.getDefiningOp<tile::ProgramIdOp>();
  return id && id.getAxis() == 0;
}

bool drops_the_rank(Operation* op, int cluster, const ValueFacts& facts) {
  const bool divides = isa<arith::DivSIOp, arith::DivUIOp>(op), shifts = isa<arith::ShRSIOp, arith::ShRUIOp>(op);
  if ((!divides && !shifts) || !is_position(op->getOperand(0))) return false;
  const std::optional<int64_t> by = facts[op->getOperand(1)].constant();
  return by && (divides ? *by % cluster == 0 : *by >= std::countr_zero(0U + cluster));
}

bool follows_from_operands(Operation* op) {
  if (auto id = dyn_cast<tile::ProgramIdOp>(op)) return id.getAxis() != 0;
  return isa<arith::ArithDialect>(op->getDialect()) ||
         isa<tile::NumProgramsOp, tile::SizeOp, tile::StrideOp, tile::BroadcastOp, block::AllocOp, block::SlotOp>(op);
}

/// In every turn of the loops that they depend on.
bool cluster_agrees_on(mlir::ValueRange values, int cluster, const ValueFacts& facts,
                       const llvm::DenseSet<Operation*>& read_only) {
  llvm::SetVector<Value> sources(values.begin(), values.end());
  for (size_t next = 0; next < sources.size(); ++next) {
    Value value = sources[next];
    if (auto whole = value.getDefiningOp<scf::ForOp>()) {
      sources.insert(whole.getRegionIterArg(cast<mlir::OpResult>(value).getResultNumber()));
    } else if (auto branch = value.getDefiningOp<scf::IfOp>()) {
      const unsigned number = cast<mlir::OpResult>(value).getResultNumber();
      sources.insert_range(std::array<Value, 3>{branch.getCondition(), branch.thenYield().getOperand(number),
                                                branch.elseYield().getOperand(number)});
    } else if (Operation* op = value.getDefiningOp()) {
      if (!follows_from_operands(op) && !(isa<tile::LoadOp>(op) && read_only.contains(op))) return false;
      if (!drops_the_rank(op, cluster, facts)) sources.insert_range(op->getOperands());
    } else if (auto loop = dyn_cast<scf::ForOp>(value.getParentBlock()->getParentOp())) {
      const auto carried = cast<mlir::BlockArgument>(value);
      sources.insert_range(loop->getOperands().take_front(loop.getNumControlOperands()));
      if (const auto continues = continues_position(loop)) sources.insert(loop.getRegionIterArg(*continues));
      if (value == loop.getInductionVar()) continue;
      sources.insert(loop.getTiedLoopInit(carried)->get());
      sources.insert(loop.getTiedLoopYieldedValue(carried)->get());
    } else if (!isa<tile::KernelOp>(value.getParentBlock()->getParentOp())) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool cluster_runs_alike(Operation* op, const ValueFacts& facts, const llvm::DenseSet<Operation*>& read_only) {
  SmallVector<Value> values(op->getOperands());
  for (Operation* outer = op->getParentOp(); !isa<tile::KernelOp>(outer); outer = outer->getParentOp()) {
    if (auto loop = dyn_cast<scf::ForOp>(outer)) {
      values.push_back(loop.getInductionVar());
    } else if (auto branch = dyn_cast<scf::IfOp>(outer)) {
      values.push_back(branch.getCondition());
    } else if (!isa<block::RoleOp>(outer)) {
      return false;
    }
  }
  return cluster_agrees_on(values, static_cast<int>(op->getParentOfType<tile::KernelOp>().getCluster()), facts,
                           read_only);
}

}  // namespace kiln::compiler
