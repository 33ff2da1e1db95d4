#pragma once

#include <llvm/IR/Function.h>

namespace hone {

/// Turns each multiple of an innermost loop's counter into a sum that runs along with it. That is
/// most of what loop strength reduction gains on x86, at next to none of its time.
void accumulateCounterMultiples(llvm::Function& function);

}  // namespace hone
