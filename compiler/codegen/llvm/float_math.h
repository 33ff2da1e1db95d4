#pragma once

#include "compiler/codegen/llvm/scalar_ops.h"

namespace hone {

/// Emits an operation on floats, as emitScalarOp() does. A comparison gives one bit a lane.
llvm::Value* emitOnFloats(IrBuilder& builder, ScalarOp op, llvm::Value* a, llvm::Value* b);

}  // namespace hone
