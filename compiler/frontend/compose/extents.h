#pragma once

// Operators whose extents come from an operand. Where that follows from constants and shapes, they
// are formulas. Where it depends on data, a run computes them.

#include "compiler/ops/value.h"

namespace hone {

/// Nothing if the one number depends on data.
std::optional<Dim> formulaOf(const Value& number);

/// The elements of a short list as scalars. Each depends on no more than it has to.
Values numbersOf(const Value& list);

/// The most that the whole `number` can be: `most`, or what the graph shows, or --max-extent.
int64_t upperBoundOf(const Value& number, std::optional<int64_t> most = {});

/// A whole number that is not negative, as an extent.
Dim extentOf(const Value& number, std::optional<int64_t> most = {});
Dims extentsOf(const Value& list, std::optional<int64_t> most = {});

/// A padding. One below zero cuts off at most `mostCut` elements.
Dim marginOf(const Value& number, int64_t mostCut);

/// `shape` may hold a -1, and zeros that stand for the operand's extents if `zeroCopies`.
Value reshapeTo(const Value& x, const Value& shape, bool zeroCopies);

/// `x` broadcast with a tensor of this shape.
Value expandTo(const Value& x, const Value& shape);

/// `x[start:end:step]` along `axis`, as in Python.
Value sliceComputed(const Value& x, int64_t axis, const Value& start, const Value& end,
                    int64_t step);

/// Python's `range()` of three scalars.
Value rangeComputed(const Value& start, const Value& limit, const Value& step);

}  // namespace hone
