#pragma once

#include <map>

#include "compiler/support/dim.h"

namespace hone {

using NamedExtents = std::map<std::string, Dim, std::less<>>;

bool isFormula(const std::string& name);

/// The extent of a dimension that is named like `past + new` or `2*(n - 1)`. Nothing if the name is
/// no such formula, or if it has a part that `extents` lacks.
std::optional<Dim> evaluateFormula(const std::string& name, const NamedExtents& extents);

}  // namespace hone
