#pragma once

#include "compiler/frontend/tflite/node.h"

namespace hone {

/// Fails on a type that hone lacks. Int4, which only weights have, is widened to int8.
DType tfliteDType(tfl::TensorType type);

Quantization quantizationOf(const tfl::Tensor& tensor);

/// The dense values of `tensor`, which are stored as `bytes`.
Tensor readTfliteTensor(const tfl::Tensor& tensor, std::string_view bytes);

}  // namespace hone
