#pragma once

#include <llvm/IR/Function.h>

namespace hone {

/// Gives many accesses of a block that lie a constant apart one base pointer, which LLVM cannot
/// look through. Its loop strength reduction then weighs that pointer alone. To weigh each access
/// of a tile takes it longer than all the other passes together.
void shareBasePointers(llvm::Function& function);

}  // namespace hone
