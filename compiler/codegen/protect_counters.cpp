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

/// A comparison of a counter that has a constant step with a constant.
struct CounterTest {
  static std::optional<CounterTest> of(const llvm::ICmpInst& comparison, llvm::ScalarEvolution& evolution) {
    const auto* limit = llvm::dyn_cast<llvm::ConstantInt>(comparison.getOperand(1));
    if (limit == nullptr || !evolution.isSCEVable(limit->getType())) return std::nullopt;
    const auto* counter = llvm::dyn_cast<llvm::SCEVAddRecExpr>(evolution.getSCEV(comparison.getOperand(0)));
    if (counter == nullptr) return std::nullopt;
    const auto* step = llvm::dyn_cast<llvm::SCEVConstant>(counter->getStepRecurrence(evolution));
    if (step == nullptr) return std::nullopt;
    return CounterTest{counter, step->getAPInt(), limit->getValue()};
  }

  const llvm::SCEVAddRecExpr* counter;
  llvm::APInt step, limit;
};

/// Whether the loop goes on just while a falling counter is above its step, as `emit_loop` has it.
bool counts_down(const llvm::Loop& loop, llvm::ScalarEvolution& evolution) {
  const llvm::BasicBlock* exiting = loop.getExitingBlock();
  const auto* branch = exiting != nullptr ? llvm::dyn_cast<llvm::BranchInst>(exiting->getTerminator()) : nullptr;
  const auto* comparison = branch != nullptr ? llvm::dyn_cast<llvm::ICmpInst>(branch->getCondition()) : nullptr;
  if (comparison == nullptr) return false;
  const std::optional<CounterTest> test = CounterTest::of(*comparison, evolution);
  // The assembler multiplies the step by the number of copies that it makes.
  if (!test || test->counter->getLoop() != &loop || !(-test->step).isIntN(test->step.getBitWidth() / 2)) return false;
  const llvm::ConstantRange holds = llvm::ConstantRange::makeExactICmpRegion(comparison->getPredicate(), test->limit);
  return (loop.contains(branch->getSuccessor(0)) ? holds : holds.inverse()) ==
         llvm::ConstantRange::makeExactICmpRegion(llvm::CmpInst::ICMP_UGT, -test->step);
}

bool forbid_unrolling(const llvm::LoopInfo& loops, llvm::ScalarEvolution& evolution) {
  bool has_changed = false;
  for (llvm::Loop* loop : loops.getLoopsInPreorder()) {
    if (counts_down(*loop, evolution)) continue;
    loop->setLoopAlreadyUnrolled();  // Prints `.pragma "nounroll"`.
    has_changed = true;
  }
  return has_changed;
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

/// Whether the counter and its limit, and each of them a step later, always lie from 0 to the largest signed value.
bool stays_in_range(const llvm::ICmpInst& comparison, llvm::ScalarEvolution& evolution) {
  const std::optional<CounterTest> test = CounterTest::of(comparison, evolution);
  const auto* start = test ? llvm::dyn_cast<llvm::SCEVConstant>(test->counter->getStart()) : nullptr;
  if (start == nullptr) return false;
  const unsigned bits = test->limit.getBitWidth(), wide = 2 * bits + 64;
  llvm::APInt turns(wide, uint64_t{1} << 48);  // Days of running, at a turn in each cycle
  const llvm::SCEV* repeats = evolution.getConstantMaxBackedgeTakenCount(test->counter->getLoop());
  if (const auto* most = llvm::dyn_cast<llvm::SCEVConstant>(repeats))
    turns = llvm::APIntOps::umin(turns, most->getAPInt().zextOrTrunc(wide) + 1);
  const llvm::APInt first = start->getAPInt().sext(wide), step = test->step.sext(wide), limit = test->limit.sext(wide);
  return llvm::all_of(std::array{first, first + turns * step, limit, limit + step},
                      [&](const llvm::APInt& value) { return value.isIntN(bits - 1); });
}

/// The sign of a size of the grid. It is the same for every thread, so a loop that was uniform still is.
llvm::Value* hidden_zero(llvm::Function& function) {
  llvm::IRBuilder<> builder(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  auto* type = llvm::FunctionType::get(builder.getInt32Ty(), false);
  return builder.CreateLShr(builder.CreateCall(llvm::InlineAsm::get(type, "mov.u32 $0, %nctaid.z;", "=r", false)), 31);
}

bool hide_limits(llvm::Function& function, llvm::ScalarEvolution& evolution) {
  const llvm::DenseSet<const llvm::Value*> at_run_time = run_time_values(function);
  llvm::SmallVector<llvm::ICmpInst*> exposed;
  for (llvm::Instruction& each : llvm::instructions(function)) {
    auto* comparison = llvm::dyn_cast<llvm::ICmpInst>(&each);
    // A test for equality holds after a step whether or not that wraps.
    if (comparison == nullptr || comparison->isEquality() || at_run_time.contains(comparison)) continue;
    if (comparison->getOperand(0)->getType()->isIntOrIntVectorTy() && !stays_in_range(*comparison, evolution))
      exposed.push_back(comparison);
  }
  if (exposed.empty()) return false;

  llvm::Value* zero = hidden_zero(function);
  for (llvm::ICmpInst* comparison : exposed) {
    llvm::IRBuilder<> builder(comparison);
    llvm::Value* limit = comparison->getOperand(1);
    llvm::Value* addend = builder.CreateZExtOrTrunc(zero, limit->getType()->getScalarType());
    if (const auto* vector = llvm::dyn_cast<llvm::VectorType>(limit->getType()))
      addend = builder.CreateVectorSplat(vector->getElementCount(), addend);
    comparison->setOperand(1, builder.CreateAdd(addend, limit));
  }
  return true;
}

}  // namespace

bool protect_counters(llvm::Function& function) {
  llvm::DominatorTree dominators(function);
  llvm::LoopInfo loops(dominators);
  if (loops.empty()) return false;
  llvm::AssumptionCache assumptions(function);
  const llvm::TargetLibraryInfoImpl no_library(function.getParent()->getTargetTriple());
  llvm::TargetLibraryInfo library(no_library);
  llvm::ScalarEvolution evolution(function, library, assumptions, dominators, loops);
  const bool has_forbidden = forbid_unrolling(loops, evolution);
  return hide_limits(function, evolution) || has_forbidden;
}

}  // namespace kiln::compiler
