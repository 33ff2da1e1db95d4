#pragma once

#include "compiler/frontend/onnx/node.h"

namespace hone {

Value convertGridSample(OnnxNode& node);

}  // namespace hone
