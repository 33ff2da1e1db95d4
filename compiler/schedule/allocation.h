#pragma once

#include "compiler/schedule/regions.h"
#include "compiler/schedule/schedule.h"

namespace hone {

/// The buffer that holds `region` of a stage.
struct Allocation {
  int buffer = -1;
  Region region;
  Layout layout;

  Shape shape() const { return extentsOf(region); }

  Index offsetOf(Indices indices) const {
    indices.resize(region.size());
    for (size_t axis = 0; axis < region.size(); ++axis)
      indices[axis] = indices[axis] - region[axis].base;
    return layout.offsetOf(std::move(indices), shape());
  }
};

}  // namespace hone
