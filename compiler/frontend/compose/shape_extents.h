#pragma once

#include "compiler/ops/value.h"

namespace hone {

/// The one whole `number` as a formula, if it follows from shapes alone. A rounded float that no
/// Dim can stand for, such as `floor(h * (800 / min(h, w)))`, becomes a dimension with its exact
/// range, which the run works out. All that follows from such a float is a formula of that
/// dimension.
std::optional<Dim> extentFromShapes(const Value& number);

}  // namespace hone
