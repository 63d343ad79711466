// Keeps the assembler from reasoning about a loop's counter where its reasoning is wrong.
#pragma once

#include <llvm/IR/Function.h>

namespace kiln::compiler {

/// ptxas takes it that a counter moves towards its limit, and neither wraps nor changes its sign. It does so when it
/// unrolls a loop, and when, given a constant start, it turns `i < c` into `i + step < c + step`.
///
/// After this, it may unroll only loops that count down as a `range` does, and a counter that may leave the positive
/// numbers is compared with a limit that only the running kernel knows. Returns whether anything changed.
///
/// LLVM's back end makes such comparisons out of harmless ones, so this must follow its loop passes.
bool protect_counters(llvm::Function& function);

}  // namespace kiln::compiler
