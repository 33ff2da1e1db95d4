#pragma once

#include "compiler/frontend/compose/windows.h"

namespace hone {

/// A dense convolution of the data with these weights.
using Convolve = std::function<Value(const Value& weights, const Attrs&)>;

/// The weights are `[window..., input channels of a group, output channels]`, and only the start of
/// the padding counts, since `extents` are the result's. The phases of the stride that take the
/// same inputs are the channels of one dense convolution.
Value convTranspose(const Value& x, Value weights, const Window& window, int64_t groups,
                    const Dims& extents, const Convolve& convolve);

}  // namespace hone
