#pragma once

#include "compiler/loops/expr.h"

namespace hone {

/// Bool is a byte, and float16 its bits.
std::string cType(DType dtype);

std::string cLiteral(const ExprNode& literal);

/// C99 without undefined behaviour for `op` of `args`, which are names or literals.
std::string cOperation(ScalarOp op, DType result, const std::vector<DType>& types,
                       const std::vector<std::string>& args);

std::string cIndex(const Index& index);
std::string cCondition(const Bounds& bounds);

}  // namespace hone
