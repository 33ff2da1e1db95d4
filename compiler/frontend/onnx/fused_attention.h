#pragma once

// What the attention operators of ONNX Runtime's own domain share.

#include "compiler/frontend/onnx/node.h"

namespace hone {

struct Heads {
  Value query;
  Value keys;
  Value values;
};

/// These write a scale of 0 for the usual one.
float statedScale(OnnxNode& node, const Value& query);

/// `positions` are `[batch, position]`, or the one that all sequences start at.
Value rotateAt(const Value& x, Value positions, const Value& cosines, const Value& sines,
               int64_t half, bool isInterleaved);

Values convertGroupQueryAttention(OnnxNode& node);

}  // namespace hone
