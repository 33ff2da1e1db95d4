#include "compiler/frontend/summary.h"

#include <algorithm>

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {

void ModelSummary::addUse(const std::string& type, bool supported, const std::string& node) {
  constexpr int kNamedNodes = 3;
  Operator& entry = operators[type];
  entry.supported = supported;
  if (entry.uses++ < kNamedNodes) entry.firstNodes.push_back(quote(node));
}

void ModelSummary::admit(const CustomOperators& custom) {
  for (auto& [type, entry] : operators) entry.supported = entry.supported || custom.contains(type);
}

std::vector<std::string> ModelSummary::unsupported() const {
  std::vector<std::string> entries;
  for (const auto& [type, entry] : operators) {
    if (entry.supported) continue;
    entries.push_back(fmt::format("{} x{} (at {}{})", quote(type), entry.uses,
                                  join(entry.firstNodes, ", "),
                                  entry.uses > std::ssize(entry.firstNodes) ? ", ..." : ""));
  }
  return entries;
}

void ModelSummary::requireSupported() const {
  const std::vector<std::string> entries = unsupported();
  // Their weights lie in blocks of a size that the file does not state.
  const bool isForOneCpu = std::ranges::any_of(
      operators, [](const auto& entry) { return entry.first.starts_with("com.microsoft.nchwc."); });
  require(!isForOneCpu,
          "ONNX Runtime has optimized this model for one CPU; use the original, or save it at the "
          "level ORT_ENABLE_EXTENDED");
  require(entries.empty(), ErrorKind::Unsupported,
          "unsupported operators: {}; export the model without them", join(entries, ", "));
}

const ModelSummary::Port* portNamed(const std::vector<ModelSummary::Port>& ports,
                                    std::string_view name) {
  const auto found = std::ranges::find(ports, name, &ModelSummary::Port::name);
  return found == ports.end() ? nullptr : &*found;
}

}  // namespace hone
