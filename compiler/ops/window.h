#pragma once

#include "compiler/ops/op.h"

namespace hone {

/// The stage of channels-last `stage` with `pads` around its spatial axes: itself, if those are 0.
int padSpatially(Program& program, int stage, const Shape& pads, const Expr& fill);

/// Where in the padded operand of `op` the window of the result at `point` has its `tap`. The
/// indices beyond the spatial ones stay.
Indices underTap(const OpTypes& op, Indices point, const Indices& tap);

}  // namespace hone
