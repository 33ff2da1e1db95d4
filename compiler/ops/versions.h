// A function whose extents vary is scheduled at a few points, and each run takes the nearest.
#pragma once

#include "compiler/graph/graph.h"

namespace hone {

using FunctionRef = std::shared_ptr<const Graph>;

/// Copies of the function, each with a point. A function without symbols is its own only version.
/// They follow from the ranges alone, so tuning and compiling always agree on them. The first
/// serves any run.
std::vector<FunctionRef> versionsOf(const FunctionRef& function);

/// The extents by which runs of a function are told apart.
Dims measuresOf(const Graph& function);

/// The symbols that a version takes to be 1. It serves only the runs in which they are.
std::vector<Symbol> unitsOf(const Graph& version);

/// The largest value of the one measure that the version takes, if it leaves more to another.
std::optional<int64_t> ceilingOf(const Graph& version, const std::vector<FunctionRef>& versions);

/// Which of the versions serves a run.
int nearestVersion(const std::vector<FunctionRef>& versions, const Point& run);

/// The version as a static function, at its point.
Graph atItsPoint(const Graph& version);

/// The version as it is compiled, for any run that it serves.
Graph withUnitsFixed(const Graph& version);

}  // namespace hone
