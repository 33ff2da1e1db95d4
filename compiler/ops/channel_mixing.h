#pragma once

#include "compiler/ops/narrow_factor.h"

namespace hone {

/// The channels that are mixed with each other.
constexpr int64_t kMixedChannels = 8;

/// A factor whose lines are multiplied by a Hadamard matrix, and by `scale`. If both factors of a
/// product are, and their scales multiply to 1 / kMixedChannels, the product stays the same.
///
/// A channel with outliers would use up the steps of a byte. Mixed, it is shared among several, and
/// stands out less. A line must have one axis, whose extent is a multiple of kMixedChannels.
Factor mixChannels(Program& program, Factor factor, double scale);

}  // namespace hone
