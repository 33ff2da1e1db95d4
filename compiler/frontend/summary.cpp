#include "compiler/frontend/summary.h"

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {

void ModelSummary::addUse(const std::string& type, bool supported, const std::string& node) {
  constexpr int kNamedNodes = 3;
  Operator& entry = operators[type];
  entry.supported = supported;
  if (entry.uses++ < kNamedNodes) entry.firstNodes.push_back(quote(node));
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
  require(entries.empty(), "unsupported operators: {}; export the model without them",
          join(entries, ", "));
}

}  // namespace hone
