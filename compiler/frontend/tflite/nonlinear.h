#pragma once

// The quantized functions for which TFLite has a fixed-point algorithm of their own.

#include "compiler/frontend/tflite/node.h"

namespace hone {

Value quantizedSoftmax(const TfliteNode& node);
Value quantizedHardSwish(const TfliteNode& node);
Value quantizedL2Norm(const TfliteNode& node);
Value quantizedRsqrt(const TfliteNode& node);

}  // namespace hone
