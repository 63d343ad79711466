// Keeps the assembler from reasoning about a loop's counter where its reasoning is wrong.
#pragma once

#include <llvm/IR/Function.h>

namespace kiln::compiler {

/// ptxas takes it that a counter moves towards its limit, and neither wraps nor changes its sign. It does so when it
/// unrolls a loop, and when, given a constant start, it turns `i < c` into `i + step < c + step`.
///
/// After this, it may unroll only loops that count down as a `range` does. What it could work out from constants is
/// compared as signed and stays far from the ends of its type, or meets a limit that only the running kernel knows.
///
/// LLVM's back end makes such comparisons out of harmless ones, so this must follow its loop passes.
void protect_counters(llvm::Function& function);

/// A line that `protect_counters` leaves somewhere in a loop's first block, and that counts only at the block's start.
/// LLVM would put it there for a loop's metadata, but loses that whenever it folds the block that jumps back.
inline constexpr llvm::StringLiteral no_unrolling = ".pragma \"nounroll\";";

}  // namespace kiln::compiler
