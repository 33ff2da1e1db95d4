#pragma once

// Bfloat16 and the 8-bit floats. hone takes them only as weights, and widens those as it reads
// them.

#include "compiler/support/tensor.h"

namespace hone {

/// For such an ONNX type, the unsigned integer that holds its bits.
std::optional<DType> bitsOfNarrowFloat(int onnxType);

/// As float32, which holds every value exactly.
Tensor widenNarrowFloats(const Tensor& bits, int onnxType);

}  // namespace hone
