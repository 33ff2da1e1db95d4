#pragma once

#include <vector>

#include "compiler/ops/narrow_tensor.h"

namespace hone {

/// For each element of a program's output, what a correct kernel may give by rounding otherwise.
class RoundingRange {
 public:
  RoundingRange(const Program& program, const std::vector<Tensor>& operands,
                const std::optional<NarrowRows>& narrowRows);

  bool admits(int64_t element, double value) const;

  /// Whether rounding alone moves many floats by a good part of `typicalSize`. It then hides
  /// faults, too.
  bool isChaotic(double typicalSize) const;

  /// Of the finite ranges.
  double widest() const { return widest_; }

 private:
  std::vector<double> lowest_;
  std::vector<double> highest_;
  std::vector<bool> mayBeNan_;
  double widest_ = 0;
  bool holdsFloats_ = false;
};

}  // namespace hone
