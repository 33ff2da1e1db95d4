#pragma once

#include "compiler/loops/index.h"

namespace hone {

/// Whether the indices of one shape follow from those of the other without a run's extents. It is
/// so unless an axis that varies is merged into an outer one, or split off one.
bool isPlainReshape(const Dims& from, const Dims& to);

/// The indices in `from` of the element at `indices` in `to`. The reshape must be plain.
Indices reshapedIndices(const Dims& from, const Dims& to, const Indices& indices);

}  // namespace hone
