#pragma once

// Rearrangements that both formats have, in core operators.

#include "compiler/ops/value.h"

namespace hone {

/// A position that counts from the end if it is negative. Fails if that differs between runs.
Dim fromStart(const Dim& position, const Dim& extent);
/// From `first` to before `end`, both within the axis or just beyond it.
Value sliceBetween(const Value& x, int64_t axis, const Dim& first, const Dim& end, int64_t step);
/// `x[start:end:step]` along `axis`, as in Python.
Value sliceRange(const Value& x, int64_t axis, const Dim& start, const Dim& end, int64_t step);
/// Consecutive pieces of these sizes.
Values splitInto(const Value& x, int64_t axis, const Dims& sizes);
Values splitEvenly(const Value& x, int64_t axis, int64_t pieces);
Value stack(Values parts, int64_t axis);
Value tile(Value x, const Dims& repeats);
/// Without `axes`, or without every axis of 1 if none is named.
Value squeezeAxes(const Value& x, const Shape& axes);

enum class FloatRange : uint8_t {
  Multiplied,   ///< Element `i` is `start + i * step`, and their number is worked out in doubles.
  Accumulated,  ///< Each is the one before plus the step, and all arithmetic is in their own type.
};
/// Python's `range()` of three scalars.
Value rangeOf(const Value& start, const Value& limit, const Value& step, FloatRange floats);

enum class PadMode : uint8_t { Constant, Edge, Reflect, Symmetric, Wrap };
/// A negative margin crops. Only the Constant mode reads `fill`.
Value padAxis(Value x, int64_t axis, Dim before, Dim after, PadMode mode, const Value& fill);

/// Both are channels-last, with a block's positions before its channels unless `channelsFirst`.
Value depthToSpace(const Value& x, int64_t block, bool channelsFirst = false);
Value spaceToDepth(const Value& x, int64_t block);

/// Reverses the first `lengths[i]` steps of each sequence `i`.
Value reverseSequences(const Value& x, const Value& lengths, int64_t timeAxis, int64_t batchAxis);

/// `on` where the position along a new `axis` of `depth` is the index, and `off` elsewhere.
Value oneHot(const Value& indices, const Dim& depth, int64_t axis, const Value& on,
             const Value& off);

}  // namespace hone
