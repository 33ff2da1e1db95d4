#include "tuner/apply/carried_plan.h"

#include "compiler/ops/op.h"
#include "compiler/passes/arithmetic.h"
#include "compiler/support/paged_storage.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// Ranges change how calls are numbered and what they fuse, but neither their heavy operators nor
/// the weights of their products.
std::string identityOf(const Graph& fused, const Layer& layer) {
  const Node& call = fused[layer.call];
  const Graph& function = *call.function;
  std::string identity;
  for (const Node& node : function.nodes()) {
    if (node.kind == Node::Kind::Operator && findOp(node.op).fusion >= Fusion::Reduction)
      identity += node.op + " ";
  }
  const std::vector<Tensor> constants = operandsOf(function, constantsOf(fused, call));
  const auto bytesOf = [](const Tensor& one) { return one.defined() ? one.type().bytes() : 0; };
  const bool hasOneProduct = std::ranges::count_if(function.nodes(), multiplies) == 1;
  const auto weights = std::ranges::max_element(constants, {}, bytesOf);
  if (hasOneProduct && weights != constants.end() && weights->defined())
    identity += stableHash(weights->bytes());
  pageOut();
  return identity;
}

std::map<std::string, std::vector<Layer>> layersByIdentity(const Graph& fused) {
  std::map<std::string, std::vector<Layer>> layers;
  for (Layer& layer : layersOf(fused)) layers[identityOf(fused, layer)].push_back(std::move(layer));
  return layers;
}

}  // namespace

Recipe carryPlan(const Recipe& recipe, const Graph& measured, const Graph& other) {
  Recipe carried{{}, recipe.evidence};
  std::map<std::string, std::vector<Layer>> counterparts = layersByIdentity(measured);
  for (const auto& [identity, layers] : layersByIdentity(other)) {
    const std::vector<Layer>& theirs = counterparts[identity];
    for (int i = 0; i < count(layers); ++i) {
      const std::string& site = layers[i].site;
      carried.choices[site] = kExactArithmetic;
      if (theirs.size() != layers.size()) continue;
      const std::string& option = recipe.choices.at(theirs[i].site);
      if (std::ranges::count(layers[i].options, option, &ArithmeticOption::name) == 0) continue;
      carried.choices[site] = option;
      if (recipe.roundings.contains(theirs[i].site))
        carried.roundings[site] = recipe.roundings.at(theirs[i].site);
    }
  }
  return carried;
}

}  // namespace hone
