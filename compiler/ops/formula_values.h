// The values of a formula, with what is known of its integers.
#pragma once

#include <cmath>
#include <span>

#include "compiler/loops/expr.h"

namespace hone {

struct FormulaValue {
  Expr expr;
  std::optional<Index> index;  ///< The same value, if it is one.
  double lowest = -HUGE_VAL;   ///< These enclose an integer.
  double highest = HUGE_VAL;

  DType dtype() const { return expr->type; }
  bool isInteger() const { return !isFloat(dtype()) && dtype() != DType::Bool; }
};

/// One that may be any of its type, and one whose arithmetic stays in the range unless it wraps.
FormulaValue anyValue(Expr expr);
FormulaValue valueWithin(Expr expr, double lowest, double highest);

/// `known` are the conditions under which it is used.
FormulaValue valueOfAxes(const Index& index, DType dtype, const Bounds& known);

/// An int32 if it fits, and else an int64 or a float64. Nothing if `word` is no number.
std::optional<FormulaValue> numberIn(std::string_view word);

/// A sign, a function or a cast. Fails if there is none of that name for these operands.
FormulaValue applyFunction(std::string_view name, std::span<const FormulaValue> operands,
                           const Bounds& known);

}  // namespace hone
