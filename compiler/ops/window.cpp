#include "compiler/ops/window.h"

namespace hone {

int padSpatially(Program& program, int stage, const Shape& pads, const Expr& fill) {
  const int spatial = count(pads) / 2;
  const Dims shape = program[stage].type.dims();
  Dims padded = shape;
  for (int axis = 0; axis < spatial; ++axis)
    padded[axis + 1] = shape[axis + 1] + pads[axis] + pads[spatial + axis];
  if (padded == shape) return stage;
  Indices source = axesOf(padded);
  Bounds inside;
  for (int axis = 0; axis < spatial; ++axis) {
    source[axis + 1] = source[axis + 1] - pads[axis];
    program.bound(inside, source[axis + 1], shape[axis + 1]);
  }
  return program.compute("pad", padded, guard(inside, program.at(stage, source), fill));
}

Indices underTap(const OpTypes& op, Indices point, const Indices& tap) {
  const Shape& strides = op.list("strides");
  for (int axis = 0; axis < count(strides); ++axis)
    point[axis + 1] = point[axis + 1] * strides[axis] + tap[axis] * op.list("dilations")[axis];
  return point;
}

}  // namespace hone
