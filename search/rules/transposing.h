// Loops for a stage that reads its elements in one order and writes them in another.
#pragma once

#include "search/rules/draft.h"

namespace hone {

/// The axis along which an elementwise stage reads vectors, if it cannot along its last; else -1.
int readingAxisOf(const Draft& draft, int id);

/// Vectors along `axis`, unrolled along the last axis. Code generation transposes such a tile in
/// registers, so that it is stored as vectors too.
Loops transposingLoops(Draft& draft, int id, int axis);

}  // namespace hone
