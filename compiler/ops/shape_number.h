#pragma once

#include <optional>

#include "compiler/graph/graph.h"

namespace hone {

/// One element of a tensor that follows from constants and extents alone.
struct ShapeNumber {
  DType dtype = DType::Int64;
  std::optional<Dim> formula;  ///< If it is whole in every run, and a Dim can say which number.
  /// Without a formula: the elementwise operator that gives it, or else none, and a constant.
  std::string op;
  Attrs attrs;
  std::vector<ShapeNumber> operands;
  double constant = 0;

  bool isWhole() const {
    return formula || !isFloat(dtype) || op == "floor" || op.starts_with("round_");
  }
  /// Equal for equal expressions.
  std::string text() const;
};

/// `dim` in `dtype`, which may round it.
ShapeNumber shapeNumberOf(const Dim& dim, DType dtype);

/// Applies operators to such numbers. It finds the formula of a result by algebra, or else by
/// trying every value, so that the formula rounds as the model's floats do.
class ShapeArithmetic {
 public:
  /// Fails if the expression grows too large.
  ShapeNumber apply(const std::string& op, const Attrs& attrs, DType dtype,
                    std::vector<ShapeNumber> operands);

 private:
  std::map<std::string, std::optional<Dim>> fitted_;
};

/// The least and the greatest value of a whole number. Nothing if its dimensions have too many
/// combinations to try.
std::optional<Interval> exactRangeOf(const ShapeNumber& number);

}  // namespace hone
