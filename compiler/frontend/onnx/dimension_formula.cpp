#include "compiler/frontend/onnx/dimension_formula.h"

#include "compiler/support/tensor.h"

namespace hone {

bool isFormula(const std::string& name) {
  constexpr size_t kLongestFormula = 1024;
  return name.size() <= kLongestFormula && name.find_first_of("+-*/") != std::string::npos;
}

std::optional<Dim> evaluateFormula(const std::string& name, const NamedExtents& extents) {
  if (!isFormula(name)) return std::nullopt;
  // Optimum names a decoder's mask so, however many new tokens the decoder takes.
  if (name == "past_sequence_length + 1" && extents.contains("sequence_length"))
    return evaluateFormula("past_sequence_length + sequence_length", extents);
  bool hasName = false;
  const std::optional<Dim> extent = parseDim(name, [&](std::string_view part) {
    hasName = true;
    const auto found = extents.find(part);
    return found == extents.end() ? std::nullopt : std::optional(found->second);
  });
  const bool isExtent =
      extent && hasName && extent->range().highest >= 0 && extent->capacity() <= kMaxElements;
  return isExtent ? extent : std::nullopt;
}

}  // namespace hone
