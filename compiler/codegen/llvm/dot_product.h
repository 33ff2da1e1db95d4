#pragma once

#include "compiler/codegen/llvm/scalar_ops.h"
#include "compiler/target/target.h"

namespace hone {

/// Emits `sum + dot(a, b)`, where `node` is a dot product of `a` and `b`. It takes the
/// target's instruction for that, or plain arithmetic if there is none.
llvm::Value* emitDot(IrBuilder& builder, const Target& target, const ExprNode& node,
                     llvm::Value* sum, llvm::Value* a, llvm::Value* b);

using DotOperands = std::vector<std::pair<llvm::Value*, llvm::Value*>>;

/// `sum` plus several DotQuads whose first words are unsigned, and of which `node` is one.
llvm::Value* emitUnsignedDots(IrBuilder& builder, const Target& target, const ExprNode& node,
                              llvm::Value* sum, const DotOperands& operands);

}  // namespace hone
