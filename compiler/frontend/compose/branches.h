#pragma once

#include "compiler/ops/value.h"

namespace hone {

/// The results of the branch that the one element of `condition` picks. Only that branch runs, and
/// if the condition is a constant, only that one is translated.
///
/// A branch that does not suit the model's shapes gives a warning, and an error in a run that takes
/// it, since models branch on just that.
Values branchOn(const Value& condition, const std::function<Values()>& then,
                const std::function<Values()>& otherwise);

/// One bool, from one element of any type.
Value truthOf(const Value& condition);

/// What a cell of ops/control.h holds.
Value loadFrom(const Value& cell, DType dtype, const Dims& shape);

}  // namespace hone
