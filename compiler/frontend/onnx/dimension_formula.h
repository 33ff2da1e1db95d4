#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace hone {

using Symbols = std::map<std::string, int64_t, std::less<>>;

/// The extent of a dimension that is named like `past + new` or `2*(n - 1)`. Nothing if the name is
/// no such formula, or if it has a part that `symbols` lacks.
std::optional<int64_t> evaluateFormula(const std::string& name, const Symbols& symbols);

}  // namespace hone
