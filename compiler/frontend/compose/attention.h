#pragma once

// The parts that all forms of attention share. Tensors are `[batch, head, position, feature]`.

#include "compiler/ops/value.h"

namespace hone {

/// From that form, or from `[batch, position, all features]`.
Value byHeads(const Value& x, int64_t heads);
/// `y` in the form that `input` has.
Value likeInput(const Value& y, const Value& input);

/// Keys or values, with each head repeated for the heads of `query` that share it.
Value sharedBy(const Value& query, const Value& x);

/// `x` with zeros for the NaNs and infinities of the positions that are not valid, since a weight
/// of zero would not hide those. `isValid` is `[batch, position]`.
Value withFinitePadding(const Value& x, const Value& isValid);

/// One over the root of the number of features.
float usualScale(const Value& query);
Value scoresOf(const Value& query, const Value& keys, float scale);
/// Squeezed into `-cap` to `cap`, unless that is 0.
Value softlyCapped(const Value& scores, float cap);

/// Turns the first `2 * half` features in pairs. The tables are `[..., position, half or more]`.
Value rotate(const Value& x, const Value& cosines, const Value& sines, int64_t half,
             bool isInterleaved);

}  // namespace hone
