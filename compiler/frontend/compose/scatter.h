#pragma once

// A negative index counts from the end, and the update of one that is out of range is dropped.
// Constant indices that only replace become a gather, which fuses. Any others take the routine.

#include "compiler/ops/value.h"

namespace hone {

/// `combine` is "add", "mul", "min" or "max", or empty for the last update to win.
Value scatterElements(const Value& data, const Value& indices, const Value& updates, int64_t axis,
                      std::string_view combine);
Value scatterNd(const Value& data, const Value& indices, const Value& updates,
                std::string_view combine);

}  // namespace hone
