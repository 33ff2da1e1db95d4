// Rearranges the lanes of vectors.
#pragma once

#include <vector>

#include "compiler/codegen/llvm/scalar_ops.h"

namespace hone {

using Vectors = std::vector<llvm::Value*>;

/// `lanes` lanes from `first` on. Those beyond the vector's end are undefined.
llvm::Value* lanesOf(IrBuilder& ir, llvm::Value* vector, int64_t first, int64_t lanes);

/// Lane 0 of each row, then lane 1 of each, and so on, as one vector.
llvm::Value* interleaved(IrBuilder& ir, const Vectors& rows);

/// One vector for each lane of the rows, in a logarithmic number of shuffles for each.
Vectors transposed(IrBuilder& ir, Vectors rows);

/// LLVM takes a vector from one block to another lane by lane, unless its width is a power of two.
/// This pads such vectors on their way.
void widenAcrossBlocks(llvm::Function& function);

}  // namespace hone
