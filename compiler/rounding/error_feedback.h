// Rounds weights so that their product with typical rows errs least, as GPTQ does: the terms are
// rounded one by one, and each makes up for the errors of those before it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/support/tensor.h"

namespace hone {

/// What the rows of one product have shown of their terms.
class ErrorFeedback {
 public:
  explicit ErrorFeedback(int64_t depth);

  /// Float32 rows, one after the other. Those that are not finite are passed over.
  void observe(std::span<const float> rows);

  int64_t rows() const { return rows_; }

  /// Ends the observing.
  void factorize();

  /// For roundWeights(). They tell how a code differs from the nearest, and so reveal no weight.
  std::string correctionsFor(const Tensor& weights, int64_t bits) const;

  /// Terms that make up for each other's errors.
  struct Group {
    int64_t first = 0;
    int64_t terms = 0;
    /// The sums of the products of each two. Once factorized, row i has what the errors of the
    /// terms after i in `order` take off term i.
    std::vector<float> matrix;
    std::vector<int64_t> order;  ///< By rising mean square. The last is rounded first.
  };

 private:
  std::vector<Group> groups_;
  std::vector<float> meanSquares_;
  int64_t rows_ = 0;
};

}  // namespace hone
