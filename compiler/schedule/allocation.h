#pragma once

#include "compiler/schedule/regions.h"
#include "compiler/schedule/schedule.h"

namespace hone {

/// The buffer that holds `region` of a stage.
struct Allocation {
  int buffer = -1;
  Region region;
  Layout layout;
  /// A buffer is dense at the extents of each run. For each physical axis that comes just before
  /// one that varies, this holds the variable of its stride. Empty if no stride varies.
  std::vector<std::optional<Var>> strides;

  Shape shape() const { return extentsOf(region); }

  /// Gives it the strides of `dims`, of which its region holds the capacities.
  void follow(const Dims& dims, Program& program);
  Index offsetOf(Indices indices) const;
};

}  // namespace hone
