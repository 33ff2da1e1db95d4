#pragma once

#include "compiler/schedule/schedule.h"

namespace hone {

/// The type in which a kernel gets the elements of `stage`. A float32 constant that only moves
/// narrower numbers about keeps their type, and is widened where it is read.
DType storedTypeOf(const Program& program, int stage);

/// Gives each constant its stored type, and each of the kernel's reads the cast back.
void readConstantsAsStored(Program& program);

/// The argument of a kernel that holds `value`, the row-major elements of `stage`.
Tensor storedForm(const Program& program, int stage, const Layout& layout, const Tensor& value);

}  // namespace hone
