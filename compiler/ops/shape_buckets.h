// A function whose extents vary is scheduled at a few points, and each run takes the nearest.
#pragma once

#include "compiler/graph/graph.h"

namespace hone {

using FunctionRef = std::shared_ptr<const Graph>;

/// Copies of the function, each with a point. A function without symbols is its own only bucket.
/// They follow from the ranges alone, so tuning and compiling always agree on them. The first
/// serves any run.
std::vector<FunctionRef> bucketsOf(const FunctionRef& function);

/// Only those that `runs` take, after one that serves any run. Without runs, all of them.
std::vector<FunctionRef> bucketsFor(const FunctionRef& function, const std::vector<Point>& runs);

/// The extents by which runs of a function are told apart.
Dims selectorsOf(const Graph& function);

/// Whether the runs in which this extent is 1 get buckets of their own.
bool canBeUnit(const Dim& selector);

/// The symbols that a bucket takes to be 1. It serves only the runs in which they are.
std::vector<Symbol> unitsOf(const Graph& bucket);

/// The largest value of the one selector that the bucket takes, if it leaves more to another.
std::optional<int64_t> ceilingOf(const Graph& bucket, const std::vector<FunctionRef>& buckets);

/// Which of the buckets serves a run.
int nearestBucket(const std::vector<FunctionRef>& buckets, const Point& run);

/// The bucket as a static function, at its point.
Graph atItsPoint(const Graph& bucket);

/// The bucket as it is compiled, for any run that it serves.
Graph withUnitsFixed(const Graph& bucket);

}  // namespace hone
