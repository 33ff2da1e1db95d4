#pragma once

// A tensor expression says where each result comes from, so a scatter is turned into a search: each
// position of the data looks for its updates. A negative index counts from the end, and the update
// of one that is out of range is dropped.

#include "compiler/ops/value.h"

namespace hone {

/// `combine` is "add", "mul", "min" or "max", or empty for the last update to win.
Value scatterElements(const Value& data, const Value& indices, const Value& updates, int64_t axis,
                      std::string_view combine);
Value scatterNd(const Value& data, const Value& indices, const Value& updates,
                std::string_view combine);

}  // namespace hone
