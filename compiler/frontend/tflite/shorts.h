#pragma once

// 16x8 quantization: int16 activations, int8 weights, and sums of 64 bits.

#include "compiler/frontend/tflite/fixed_point.h"

namespace hone {

/// Whether it has int16 activations, and no integer form for them here.
bool needsFloats(const std::string& type, const TfliteConverter& converter, const TfliteNode& node);

/// Converts it between a dequantize of its inputs and a quantize of its results.
Values throughFloats(const TfliteConversion& conversion, const TfliteNode& node);

/// The int64 "matmul" or "conv" of int16 data and int8 weights.
Value shortProduct(std::string_view op, const Attrs& attrs, const Value& data,
                   const Value& weights);

/// Rescales int64 sums into a result's int16, by one multiplier or by one for each column.
Value requantizeWide(const Value& sums, const std::vector<Multiplier>& multipliers,
                     const QuantizedRange& range);

}  // namespace hone
