// Weights of a few bits with a scale for each block, as a model's file brings them.
#pragma once

#include "compiler/ops/value.h"

namespace hone {

/// `(numbers - zeros) * scales`, all constants. The blocks run along the second axis.
struct BlockWeights {
  Value numbers;  ///< `[line, depth]`, int8 or uint8.
  Value scales;   ///< `[line, block]`
  Value zeros;    ///< Like the scales, or a scalar. Of the numbers' type.
  int64_t block = 0;
};

/// Whether it is a power of two that fills words.
bool isPackableBlock(int64_t block);

/// `x` times the weights, whose lines are the result's columns. If it `mayRound`, and the numbers
/// have four bits, each block of a row is rounded to bytes first.
Value multiplyByBlocks(const Value& x, const BlockWeights& weights, bool mayRound);

/// The lines are those of `experts` matrices. Each row of `x` takes the one that `chosen` gives.
Value multiplyByExpertBlocks(const Value& x, const BlockWeights& weights, int64_t experts,
                             const Value& chosen);

/// The lines at `indices`, as float32.
Value gatherFromBlocks(const BlockWeights& weights, const Value& indices);

}  // namespace hone
