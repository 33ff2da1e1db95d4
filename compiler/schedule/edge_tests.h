#pragma once

#include "compiler/loops/kernel.h"

namespace hone {

/// The padding of an axis that varies cannot be peeled off at compile time. This gives the body of
/// the loop over `var` a version without those tests, for the iterations that pass all.
Block skipEdgeTests(Block body, Var var);

}  // namespace hone
