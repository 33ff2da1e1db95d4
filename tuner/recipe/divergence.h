#pragma once

#include "compiler/support/tensor.h"

namespace hone {

/// Compares the softmax of each row of logits with that of the exact ones.
struct Divergence {
  double sum = 0;  ///< Of the rows' Kullback-Leibler divergences, in nats.
  int64_t rows = 0;
  int64_t agreeing = 0;  ///< The rows whose likeliest class is the same.

  /// A row of `exact` that has no softmax does not count. One of `got` diverges infinitely.
  void add(const Tensor& got, const Tensor& exact);
  void add(const Divergence& other);

  double mean() const { return rows == 0 ? 0 : sum / static_cast<double>(rows); }
};

}  // namespace hone
