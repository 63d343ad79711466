// Emits loops and branches. Their conditions are scalars, so every thread of a group goes the same way.
#include "compiler/codegen/emit.h"
#include "compiler/ir/loop.h"
#include "runtime/text.h"

namespace kiln::compiler {
namespace {

/// The registers of several values as control leaves a block.
struct Edge {
  Edge(Thread& thread, mlir::ValueRange values) : from(thread.ptx.GetInsertBlock()) {
    for (const Value value : values) registers.push_back(thread[value]);
  }

  llvm::BasicBlock* from;
  SmallVector<Registers> registers;
};

/// Values that come along several edges. It must be made at the start of a block.
class Merge {
 public:
  Merge(Thread& thread, mlir::ValueRange values, const Edge& first) {
    for (const auto& [value, incoming] : llvm::zip_equal(values, first.registers)) {
      Registers merged;
      for (Register model : incoming) merged.push_back(phis_.emplace_back(thread.ptx.CreatePHI(model->getType(), 2)));
      thread.define(value, std::move(merged));
    }
    add(first);
  }

  void add(const Edge& edge) {
    auto* phi = phis_.begin();
    for (const Registers& incoming : edge.registers) {
      for (Register value : incoming) (*phi++)->addIncoming(value, edge.from);
    }
  }

 private:
  SmallVector<llvm::PHINode*> phis_;
};

Edge emit_body(Thread& thread, mlir::Block& body) {
  emit_block(thread, body);
  return {thread, body.getTerminator()->getOperands()};
}

/// Whether the loop counts as `while_` does, to an end that no run can reach.
bool is_endless(Register begin, Register end, Register step) {
  const auto equals = [](Register value, int64_t number) {
    const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(value);
    return constant != nullptr && constant->getSExtValue() == number;
  };
  return equals(begin, 0) && equals(end, INT64_MAX) && equals(step, 1);
}

}  // namespace

void emit_loop(Thread& thread, scf::ForOp op) {
  Instructions& ptx = thread.ptx;
  Register begin = thread[op.getLowerBound()][0], end = thread[op.getUpperBound()][0], step = thread[op.getStep()][0];
  llvm::BasicBlock *body = ptx.new_block("loop"), *after = ptx.new_block("after_loop");
  const Edge entry(thread, op.getInitArgs());
  Register length = ptx.CreateSub(end, begin);
  ptx.CreateCondBr(ptx.CreateICmpSLT(begin, end), body, after);

  ptx.SetInsertPoint(body);
  llvm::PHINode* counter = ptx.CreatePHI(begin->getType(), 2);
  counter->addIncoming(begin, entry.from);
  // Not `end - counter`: for a constant end, LLVM makes of that a negative number that counts up and is compared as
  // unsigned, which `protect_counters` could not let the assembler unroll.
  llvm::PHINode* distance = ptx.CreatePHI(begin->getType(), 2);
  distance->addIncoming(length, entry.from);
  thread.define(op.getInductionVar(), {counter});
  Merge carried(thread, op.getRegionIterArgs(), entry);
  const Edge repeat = emit_body(thread, *op.getBody());
  carried.add(repeat);
  counter->addIncoming(ptx.CreateAdd(counter, step), repeat.from);
  distance->addIncoming(ptx.CreateSub(distance, step), repeat.from);
  // The distance left cannot overflow, as the next index could. Without that test an unused counter goes, so a loop
  // that waits changes no register, which is how the CPU device tells waiting from work.
  Register goes_on = is_endless(begin, end, step) ? ptx.getTrue() : ptx.CreateICmpUGT(distance, step);
  if (const std::optional<int64_t> flag = continues_position(op))
    goes_on = ptx.CreateAnd(goes_on, repeat.registers[*flag][0]);
  ptx.CreateCondBr(goes_on, body, after);

  after->moveAfter(repeat.from);
  ptx.SetInsertPoint(after);
  Merge(thread, op.getResults(), entry).add(repeat);
}

void emit_branch(Thread& thread, scf::IfOp op) {
  Instructions& ptx = thread.ptx;
  llvm::BasicBlock *then = ptx.new_block("then"), *otherwise = ptx.new_block("else"),
                   *after = ptx.new_block("after_if");
  ptx.CreateCondBr(thread[op.getCondition()][0], then, otherwise);
  const auto emit_side = [&](llvm::BasicBlock* start, mlir::Block* body) {
    ptx.SetInsertPoint(start);
    Edge edge = body != nullptr ? emit_body(thread, *body) : Edge(thread, {});
    ptx.CreateBr(after);
    return edge;
  };
  const Edge first = emit_side(then, op.thenBlock()), second = emit_side(otherwise, op.elseBlock());
  ptx.SetInsertPoint(after);
  Merge(thread, op.getResults(), first).add(second);
}

void emit_barrier(Thread& thread, block::BarrierOp op) {
  Instructions& ptx = thread.ptx;
  if (!op.getParity()) return ptx.barrier();
  Register parity = ptx.CreateAnd(ptx.CreateLShr(thread.warp_number(), 2), 1);
  ptx.collective(concat("@$0 bar.sync ", ptx.group().barrier, ", ", warps_at(op) * warp_size, ";"), {},
                 ptx.CreateICmpEQ(parity, ptx.getInt32(*op.getParity())));
}

void emit_exit(Thread& thread, tile::ExitOp op) {
  Instructions& ptx = thread.ptx;
  llvm::BasicBlock *leave = ptx.new_block("exit"), *stay = ptx.new_block("after_exit");
  ptx.CreateCondBr(thread[op.getCondition()][0], leave, stay);
  ptx.SetInsertPoint(leave);
  ptx.CreateRetVoid();
  ptx.SetInsertPoint(stay);
}

}  // namespace kiln::compiler
