// The text of a formula, as in `2*(n0+1)//3` or `min(n0,512)`.
#pragma once

#include <string_view>

#include "compiler/support/dim.h"

namespace hone {

/// How a notation writes the factors of a formula.
struct DimSpelling {
  std::function<std::string(const Symbol&)> symbol;
  std::string quotient = "(({})//{})";
  std::string minimum = "min({},{})";
};

std::string print(const Dim& dim, const DimSpelling& spelling);
/// With the symbols as `n0`, `n1` and so on.
std::string print(const Dim& dim);
std::string print(const Dims& dims);

using DimLookup = std::function<std::optional<Dim>(std::string_view name)>;

/// Nothing if `text` is no formula, or has a name that `lookUp` lacks. `/` must leave no rest.
std::optional<Dim> parseDim(std::string_view text, const DimLookup& lookUp);

}  // namespace hone
