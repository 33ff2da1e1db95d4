// Rounds a matrix of float weights, `[term, column]`, to codes of a few bits.
#pragma once

#include <array>
#include <string_view>

#include "compiler/support/tensor.h"

namespace hone {

/// The terms of a column that share a scale.
constexpr int64_t kRoundedBlock = 32;
constexpr std::array<int64_t, 5> kRoundedBits{8, 6, 5, 4, 3};

/// A weight is `(code - zero) * blockScale * columnScale`, where the zero is the middle code.
struct RoundedWeights {
  Tensor words;         ///< As ops/block_codes.h packs them.
  Tensor blockScales;   ///< int8 `[block, column]`
  Tensor columnScales;  ///< float32 `[column]`
};

/// The terms must fill whole blocks. `corrections` come from an ErrorFeedback, for the same weights
/// and bits; without any, each weight takes its nearest code.
RoundedWeights roundWeights(const Tensor& weights, int64_t bits, std::string_view corrections);

}  // namespace hone
