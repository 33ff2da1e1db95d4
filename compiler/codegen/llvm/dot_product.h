#pragma once

#include "compiler/codegen/llvm/scalar_ops.h"
#include "compiler/loops/micro_kernel.h"

namespace hone {

/// Emits `sum + dot(a, b)`, where `node` is a dot product of `a` and `b`. It takes the
/// target's lane-wise instruction for that, or plain arithmetic if there is none.
llvm::Value* emitDot(IrBuilder& builder, const Target& target, const ExprNode& node,
                     llvm::Value* sum, llvm::Value* a, llvm::Value* b);

using DotOperands = std::vector<std::pair<llvm::Value*, llvm::Value*>>;

/// `sum` plus several DotQuads whose first words are unsigned, and of which `node` is one.
llvm::Value* emitUnsignedDots(IrBuilder& builder, const Target& target, const ExprNode& node,
                              llvm::Value* sum, const DotOperands& operands);

/// `name` is without its "llvm.".
llvm::Value* callIntrinsic(IrBuilder& builder, std::string_view name, llvm::Type* result,
                           llvm::ArrayRef<llvm::Value*> operands);

/// The same bits, as a vector of the parts that `dot` multiplies.
llvm::Value* asParts(IrBuilder& builder, ScalarOp dot, llvm::Value* words);

}  // namespace hone
