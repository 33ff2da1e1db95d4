#pragma once

#include "compiler/frontend/onnx/node.h"

namespace hone {

/// The weight of Keys' cubic filter at a distance up to 1, which is a number or a Value.
template <class Number>
Number innerCubic(const Number& distance, double coefficient) {
  return (distance * (coefficient + 2) - (coefficient + 3)) * distance * distance + 1;
}

/// The same at a distance from 1 to 2.
template <class Number>
Number outerCubic(const Number& distance, double coefficient) {
  return (((distance - 5) * distance + 8) * distance - 4) * coefficient;
}

Value convertGridSample(OnnxNode& node);

}  // namespace hone
