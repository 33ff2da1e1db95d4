#include "compiler/schedule/allocation.h"

namespace hone {

void Allocation::follow(const Dims& dims, Program& program) {
  const Dims physical = layout.physicalDims(dims);
  Dim stride = 1;
  for (int axis = count(physical) - 1; axis > 0; --axis) {
    stride = stride * physical[axis];
    if (!physical[axis].varies()) continue;
    strides.resize(physical.size());
    strides[axis - 1] = program.varOf(stride);
  }
}

Index Allocation::offsetOf(Indices indices) const {
  indices.resize(region.size());
  for (size_t axis = 0; axis < region.size(); ++axis)
    indices[axis] = indices[axis] - region[axis].base;
  if (strides.empty()) return layout.offsetOf(std::move(indices), shape());

  // Fixed axes are merged before their stride multiplies them, so that divisions still cancel.
  const Indices physical = layout.physicalIndices(std::move(indices));
  const Shape extents = layout.physicalShape(shape());
  Index offset;
  Index run;
  for (int axis = 0; axis < count(physical); ++axis) {
    run = run * extents[axis] + physical[axis];
    if (const std::optional<Var>& stride = strides[axis])
      offset = offset + std::exchange(run, 0).times(*stride);
  }
  return offset + run;
}

}  // namespace hone
