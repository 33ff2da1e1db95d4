#pragma once

#include <llvm/IR/IRBuilder.h>

#include "compiler/loops/expr.h"

namespace hone {

using IrBuilder = llvm::IRBuilder<>;

/// A bool is a byte, in memory and in registers.
llvm::Type* llvmType(IrBuilder& builder, DType dtype);

/// Emits any `op` but a dot product as ScalarOp states it, on scalars or on vectors of one width.
/// `from` is the type of the last operand, and `to` that of the result.
llvm::Value* emitScalarOp(IrBuilder& builder, ScalarOp op, DType from, DType to,
                          llvm::ArrayRef<llvm::Value*> args);

}  // namespace hone
