#pragma once

#include <Eigen/Core>

#include "compiler/rounding/rounded_weights.h"

namespace hone {

using FloatMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using FloatRow = Eigen::Array<float, 1, Eigen::Dynamic>;

/// Some columns of a matrix of weights, and the values that each of their blocks can take.
///
/// Rounding to the nearest of those takes only operations that IEEE 754 defines exactly. So any
/// machine comes to the same codes, and corrections need hold only how they differ from those.
class BlockGrid {
 public:
  /// The columns that are rounded together.
  static constexpr int64_t kColumns = 240;
  static constexpr float kLargestMultiple = 127;
  /// A correction is -1, 0 or 1, so one byte holds five.
  static constexpr int64_t kCorrectionsPerByte = 5;

  /// From column `first` on. The extreme of each block gets the lowest code.
  BlockGrid(const Tensor& all, int64_t first, int64_t bits);

  int64_t depth() const { return weights.rows(); }
  int64_t columns() const { return weights.cols(); }
  float half() const { return half_; }

  FloatRow stepsOf(int64_t block) const { return multiples.row(block).array() * units; }

  /// The nearest signed codes, from values that have been divided by their steps.
  auto nearest(const auto& scaled) const {
    constexpr float kWithoutFraction = 0x1.8p23F;
    return (scaled.max(-half_).min(half_ - 1) + kWithoutFraction) - kWithoutFraction;
  }

  /// Corrections hold the columns from 0 on, kColumns at a time: first a byte for each block, which
  /// is added to its multiple, and then a row of bytes for each term.
  static int64_t correctionBytes(int64_t depth, int64_t columns);

  FloatMatrix weights;    ///< With 0 for those that are not finite.
  FloatMatrix multiples;  ///< Of each block's step in its column's unit. Whole, and never 0.
  FloatRow units;
  FloatRow columnScales;  ///< The units, with a NaN where a weight is not finite.

 private:
  float half_;
};

}  // namespace hone
