#pragma once

#include "compiler/loops/kernel.h"

namespace hone {

/// One C99 function for each phase, named `name`_0 and on, to follow kernel_prelude.h. Vector loops
/// stay plain loops of a fixed length, which a C compiler may vectorize.
std::string cSourceOf(const Kernel& kernel, const std::string& name);

}  // namespace hone
