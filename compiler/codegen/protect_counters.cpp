#include "compiler/codegen/protect_counters.h"

#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>

namespace kiln::compiler {
namespace {

using llvm::APInt;
using llvm::ConstantRange;
using llvm::ICmpInst;

/// The test that ends a loop, if it is the only one and lets the loop go on just while a falling counter is above its
/// step, as `emit_loop` has it. Otherwise null.
ICmpInst* countdown_of(const llvm::Loop& loop, llvm::ScalarEvolution& evolution) {
  const llvm::BasicBlock* exiting = loop.getExitingBlock();
  const auto* branch = exiting != nullptr ? llvm::dyn_cast<llvm::BranchInst>(exiting->getTerminator()) : nullptr;
  auto* test = branch != nullptr ? llvm::dyn_cast<ICmpInst>(branch->getCondition()) : nullptr;
  const auto* limit = test != nullptr ? llvm::dyn_cast<llvm::ConstantInt>(test->getOperand(1)) : nullptr;
  if (limit == nullptr || exiting != loop.getLoopLatch()) return nullptr;
  const auto* counter = llvm::dyn_cast<llvm::SCEVAddRecExpr>(evolution.getSCEV(test->getOperand(0)));
  if (counter == nullptr || counter->getLoop() != &loop) return nullptr;
  const auto* step = llvm::dyn_cast<llvm::SCEVConstant>(counter->getStepRecurrence(evolution));
  // The assembler multiplies the step by the number of copies that it makes.
  if (step == nullptr || !(-step->getAPInt()).isIntN(limit->getBitWidth() / 2)) return nullptr;
  const ConstantRange holds = ConstantRange::makeExactICmpRegion(test->getPredicate(), limit->getValue());
  const ConstantRange goes_on = loop.contains(branch->getSuccessor(0)) ? holds : holds.inverse();
  return goes_on == ConstantRange::makeExactICmpRegion(ICmpInst::ICMP_UGT, -step->getAPInt()) ? test : nullptr;
}

void forbid_unrolling(const llvm::Loop& loop) {
  llvm::IRBuilder<> builder(&*loop.getHeader()->getFirstInsertionPt());
  builder.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(builder.getVoidTy(), false), no_unrolling, "", true));
}

/// What comes from an argument, from memory or from a special register. Unrolling could make a constant of the rest.
llvm::DenseSet<const llvm::Value*> run_time_values(const llvm::Function& function) {
  llvm::SmallVector<const llvm::Value*> pending(llvm::make_pointer_range(function.args()));
  for (const llvm::Instruction& each : llvm::instructions(function)) {
    const auto* call = llvm::dyn_cast<llvm::CallBase>(&each);
    if (each.mayReadFromMemory() || (call != nullptr && call->arg_empty())) pending.push_back(&each);
  }
  llvm::DenseSet<const llvm::Value*> found(pending.begin(), pending.end());
  while (!pending.empty()) {
    for (const llvm::User* user : pending.pop_back_val()->users()) {
      if (found.insert(user).second) pending.push_back(user);
    }
  }
  return found;
}

/// The values that an integer can have. In a countdown's test, it never falls below zero unless it starts there.
ConstantRange values_of(llvm::Value* integer, bool is_countdown, llvm::ScalarEvolution& evolution) {
  const llvm::SCEV* formula = evolution.getSCEV(integer);
  ConstantRange known = evolution.getSignedRange(formula);
  const auto* counter = llvm::dyn_cast<llvm::SCEVAddRecExpr>(formula);
  if (counter == nullptr) return known;
  const unsigned bits = known.getBitWidth();
  const ConstantRange start = evolution.getSignedRange(counter->getStart());
  if (is_countdown && start.isAllNonNegative()) return {APInt::getZero(bits), start.getSignedMax() + 1};
  if (bits != 64) return known;
  const ConstantRange turns(APInt::getZero(bits), APInt::getOneBitSet(bits, 48));  // Days, at a turn in each cycle
  const ConstantRange reached =
      start.add(turns.multiply(evolution.getSignedRange(counter->getStepRecurrence(evolution))));
  return known.intersectWith(reached, ConstantRange::Signed);
}

/// Makes the comparison a signed one if that has the same result, and no step could take an operand to the end of its
/// type. Returns whether it did.
bool make_signed(ICmpInst& comparison, bool is_countdown, llvm::ScalarEvolution& evolution) {
  const auto is_harmless = [&](llvm::Value* operand) {
    if (!operand->getType()->isIntegerTy()) return false;
    const ConstantRange values = values_of(operand, is_countdown, evolution);
    return values.getMinSignedBits() + 2 <= values.getBitWidth() &&
           (comparison.isSigned() || values.isAllNonNegative());
  };
  if (!llvm::all_of(comparison.operands(), is_harmless)) return false;
  comparison.setPredicate(comparison.getSignedPredicate());
  comparison.setSameSign(false);
  return true;
}

/// The sign of a size of the grid. It is the same for every thread, so a loop that was uniform still is.
llvm::Value* hidden_zero(llvm::Function& function) {
  llvm::IRBuilder<> builder(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  auto* type = llvm::FunctionType::get(builder.getInt32Ty(), false);
  return builder.CreateLShr(builder.CreateCall(llvm::InlineAsm::get(type, "mov.u32 $0, %nctaid.z;", "=r", false)), 31);
}

void hide_limit(ICmpInst& comparison, llvm::Value* zero) {
  llvm::IRBuilder<> builder(&comparison);
  llvm::Value* limit = comparison.getOperand(1);
  llvm::Value* addend = builder.CreateZExtOrTrunc(zero, limit->getType()->getScalarType());
  if (const auto* vector = llvm::dyn_cast<llvm::VectorType>(limit->getType()))
    addend = builder.CreateVectorSplat(vector->getElementCount(), addend);
  comparison.setOperand(1, builder.CreateAdd(addend, limit));
}

/// Those that the assembler may work out. A test for equality holds after a step whether or not that wraps.
llvm::SmallVector<ICmpInst*> orderings_of_constants(llvm::Function& function) {
  const llvm::DenseSet<const llvm::Value*> at_run_time = run_time_values(function);
  llvm::SmallVector<ICmpInst*> found;
  for (llvm::Instruction& each : llvm::instructions(function)) {
    auto* comparison = llvm::dyn_cast<ICmpInst>(&each);
    if (comparison == nullptr || comparison->isEquality() || at_run_time.contains(comparison)) continue;
    if (comparison->getOperand(0)->getType()->isIntOrIntVectorTy()) found.push_back(comparison);
  }
  return found;
}

}  // namespace

void protect_counters(llvm::Function& function) {
  llvm::DominatorTree dominators(function);
  llvm::LoopInfo loops(dominators);
  if (loops.empty()) return;
  llvm::AssumptionCache assumptions(function);
  const llvm::TargetLibraryInfoImpl no_library(function.getParent()->getTargetTriple());
  llvm::TargetLibraryInfo library(no_library);
  llvm::ScalarEvolution evolution(function, library, assumptions, dominators, loops);

  llvm::DenseSet<const ICmpInst*> countdowns;
  for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
    if (const ICmpInst* test = countdown_of(*loop, evolution)) {
      countdowns.insert(test);
    } else {
      forbid_unrolling(*loop);
    }
  }
  // Limits are hidden last, since the analysis of one loop may need those of another.
  llvm::SmallVector<ICmpInst*> exposed = orderings_of_constants(function);
  llvm::erase_if(exposed, [&](ICmpInst* each) { return make_signed(*each, countdowns.contains(each), evolution); });
  if (exposed.empty()) return;
  llvm::Value* zero = hidden_zero(function);
  for (ICmpInst* comparison : exposed) hide_limit(*comparison, zero);
}

}  // namespace kiln::compiler
