#include "compiler/graph/ranges.h"

#include "compiler/support/text.h"

namespace hone {

std::string Ranges::describe(const Dim& dim) const {
  return print(dim,
               {[&](const Symbol& symbol) { return printable(dimensions.at(symbol.id).name); }});
}

std::string Ranges::describe(const TensorType& type) const {
  std::vector<std::string> extents;
  for (const Dim& dim : type.dims()) extents.push_back(describe(dim));
  return fmt::format("{}[{}]", info(type.dtype).name, join(extents, ","));
}

std::string Ranges::legend() const {
  std::vector<std::string> parts;
  parts.reserve(dimensions.size());
  for (const auto& [name, symbol] : dimensions)
    parts.push_back(fmt::format("{} is {}", print(Dim(symbol)), quote(name)));
  return join(parts, ", ");
}

}  // namespace hone
