#include "compiler/ops/function_name.h"

#include <fmt/core.h>

#include "compiler/ops/op.h"
#include "compiler/ops/precision.h"
#include "compiler/support/text.h"

namespace hone {

std::string describeFunction(const Graph& function) {
  constexpr size_t kMostNames = 5;
  const bool isChain = std::ranges::count(function.nodes(), "keep", &Node::op) > 0;
  std::vector<std::string> names;
  for (const Node& node : function.nodes()) {
    if (node.kind != Node::Kind::Operator || isView(node)) continue;
    const bool isHeavy = findOp(node.op).fusion == Fusion::Heavy;
    if (!isChain || isHeavy)
      names.insert(isHeavy && !isChain ? names.begin() : names.end(),
                   node.op + arithmeticSuffix(node));
  }
  if (isChain) return join(names, ">");
  if (names.empty()) return function.nodes().back().op;
  if (names.size() > kMostNames) {
    names[kMostNames - 1] = fmt::format("{}more", names.size() - kMostNames + 1);
    names.resize(kMostNames);
  }
  return join(names, "+");
}

}  // namespace hone
