#pragma once

// TFLite interpolates functions of an int16 between 513 points. That is far from the function where
// it bends sharply, as a logarithm does near zero, so these take the same points.

#include "compiler/frontend/tflite/node.h"

namespace hone {

/// `function` of the node's one input, from real numbers to real numbers.
Value tabulateShorts(const TfliteNode& node, const std::function<float(float)>& function);

Value shortSoftmax(const TfliteNode& node);

}  // namespace hone
