#pragma once

#include "compiler/ops/block_weights.h"

namespace hone {

/// The operands of a "dequantize".
struct Quantized {
  Value integers;
  Value scale;
  Value zero;

  bool isPerTensor() const { return scale.elements() == 1 && zero.elements() == 1; }
  bool isPerColumn() const {
    return std::ranges::all_of(Values{scale, zero}, [](const Value& one) {
      return one.elements() == 1 || one.elements() == one.extent(-1);
    });
  }
};

/// `value` as dequantized bytes. What only moves or selects elements is done on the bytes.
std::optional<Quantized> asQuantized(const Value& value, int depthLeft = 16);

/// A constant matrix as dequantized blocks, if those run along `axis`.
std::optional<BlockWeights> asBlocks(const Value& matrix, int axis);

}  // namespace hone
