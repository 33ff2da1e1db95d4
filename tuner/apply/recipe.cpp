#include "tuner/apply/recipe.h"

#include "compiler/graph/interface.h"
#include "compiler/ops/index_check.h"
#include "compiler/passes/arithmetic.h"
#include "compiler/passes/grouping_options.h"
#include "compiler/passes/passes.h"
#include "compiler/support/error.h"
#include "compiler/support/paged_storage.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

void hashConstants(const Graph& graph, std::string& hashes) {
  for (const Node& node : graph.nodes()) {
    if (node.function) hashConstants(*node.function, hashes);
    if (!node.isConstant()) continue;
    hashes += stableHash(node.data.bytes());
    pageOut();
  }
}

/// Without names, with each input and constant where it is first read, and with the outputs in the
/// order in which they are made.
Graph inCanonicalOrder(const Graph& source) {
  Graph graph;
  std::vector<NodeId> renamed(source.size(), kNoNode);
  const std::function<NodeId(NodeId)> place = [&](NodeId id) {
    if (renamed[id] != kNoNode) return renamed[id];
    Node node = source[id];
    if (node.kind == Node::Kind::Input || node.op == "assert") node.name.clear();
    std::ranges::transform(node.inputs, node.inputs.begin(), place);
    return renamed[id] = graph.add(std::move(node));
  };
  for (NodeId id = 0; id < source.size(); ++id) {
    if (source[id].kind != Node::Kind::Input && !source[id].isConstant()) place(id);
  }
  std::vector<Output> outputs = source.outputs();
  for (Output& output : outputs) output = {"", place(output.node), output.shape};
  std::ranges::stable_sort(outputs, {}, &Output::node);
  for (Output& output : outputs) graph.addOutput(std::move(output));
  return graph;
}

// Checks hold names, and change no result.
Graph keyedGraphOf(const IrModule& fused) {
  const Graph unchecked = withoutChecks(fused.graph);
  return fused.isTraced ? inCanonicalOrder(unchecked) : unchecked;
}

SiteChoices only(SiteChoices choices, bool groups) {
  std::erase_if(choices, [&](const auto& choice) {
    return choice.first.starts_with(kGroupingSitePrefix) != groups;
  });
  return choices;
}

std::string countOptions(const SiteChoices& choices, std::string_view noun, std::string_view link) {
  std::map<std::string, int> sites;
  for (const auto& [site, option] : choices) ++sites[option];
  std::vector<std::string> parts;
  for (const auto& [option, number] : sites) {
    const std::string counted =
        parts.empty() ? fmt::format(" {}{}", noun, number == 1 ? "" : "s") : "";
    parts.push_back(fmt::format("{}{} {}{}", number, counted, link, printable(option)));
  }
  return join(parts, ", ");
}

}  // namespace

SiteChoices Recipe::arithmetic() const { return only(choices, false); }
SiteChoices Recipe::grouping() const { return only(choices, true); }

ModelKeys keysOf(const IrModule& fused) {
  std::string hashes;
  hashConstants(keyedGraphOf(fused), hashes);
  return {structureKeyOf(fused), stableHash(hashes)};
}

std::string structureKeyOf(const IrModule& fused) { return stableHash(print(keyedGraphOf(fused))); }

Recipe recipeAt(const ParetoFront& front, const ParetoPoint& point) {
  const int64_t samples = front.roundingsOf(point).empty() ? front.samples : front.heldOut;
  Recipe recipe{{},
                Evidence{front.keys, point.error, point.leastBudget, samples,
                         front.speedupOf(point), front.budget.isDivergence}};
  for (int layer = 0; layer < count(front.layers); ++layer)
    recipe.choices[front.layers[layer].site] = point.options[layer];
  return recipe;
}

void requireBuildable(const Recipe& recipe, const Graph& fused) {
  const std::vector<Layer> layers = layersOf(fused);
  const SiteChoices choices = recipe.arithmetic();
  const auto isPlanned = [&](const Layer& layer) { return choices.contains(layer.site); };
  require(layers.size() == choices.size() && std::ranges::all_of(layers, isPlanned),
          "the plan is for other layers than this release finds in the model");
  for (const Layer& layer : layers) {
    const std::string& option = choices.at(layer.site);
    require(std::ranges::count(layer.options, option, &ArithmeticOption::name) > 0,
            "the plan gives {} the option {}, which it lacks", quote(layer.site), quote(option));
  }
}

void checkErrorBudget(const ErrorBudget& budget, const PreparedModel& model) {
  require(budget.bound > 0 && budget.bound < 1, "{} is {}; give {} above 0 and below 1, such as {}",
          budget.flag(), budget.bound, budget.isDivergence ? "nats" : "a relative error",
          budget.isDivergence ? "0.02" : "3e-3");
  require(model.context[kPrecision] == 0,
          "{} chooses the arithmetic of each layer, which --precision fixes; keep one",
          budget.flag());
  if (!budget.isDivergence) return;
  const std::vector<NamedType> outputs = interfaceOf(model.module).outputs;
  require(
      !outputs.empty() && isFloat(outputs[0].type.dtype) && outputs[0].type.rank() > 0 &&
          outputs[0].type.shape.back() > 1,
      "--max-divergence takes the first output for logits, with the classes along its last axis, "
      "and this model's is not such; put them first with --output-names, or use --max-error");
}

bool allowsRegrouping(const PreparedModel& model) {
  constexpr int kOptLevel = 3;
  return model.context.enables("Regroup", kOptLevel) && model.context.enables("FuseOps", kOptLevel);
}

SiteChoices defaultGrouping(const PreparedModel& ungrouped) {
  return allowsRegrouping(ungrouped) ? preferredGrouping(ungrouped.module.graph) : SiteChoices();
}

PreparedModel withChoices(PreparedModel fused, SiteChoices choices,
                          decltype(PassContext::observer) onPass) {
  if (choices.empty() && fused.context[kLastLogits] == 0) return fused;
  fused.context.choices = std::move(choices);
  PassContext context = fused.context;
  context.observer = std::move(onPass);
  fused.module = applyChoices(std::move(fused.module), context);
  return fused;
}

PreparedModel withRecipe(PreparedModel fused, const Recipe& recipe,
                         decltype(PassContext::observer) onPass) {
  fused.context.rounder = [&](const std::string& site, const std::string&, const Tensor& weights,
                              int64_t bits) {
    const auto found = recipe.roundings.find(site);
    return roundWeights(weights, bits,
                        found == recipe.roundings.end() ? std::string_view() : found->second);
  };
  PreparedModel model = withChoices(std::move(fused), recipe.choices, std::move(onPass));
  model.context.rounder = nullptr;
  return model;
}

std::string describeArithmetic(const SiteChoices& arithmetic) {
  return arithmetic.empty() ? "no layer has cheaper arithmetic"
                            : countOptions(arithmetic, "layer", "in ");
}

std::string describeGrouping(const SiteChoices& grouping) {
  return countOptions(grouping, "site", "");
}

std::string describe(const Recipe& recipe) {
  return fmt::format("The plan has {} of {:.2g} on {} samples: {}.",
                     recipe.evidence.value().isDivergence ? "a divergence" : "an error",
                     recipe.evidence.value().error, recipe.evidence->samples,
                     describeArithmetic(recipe.arithmetic()));
}

}  // namespace hone
