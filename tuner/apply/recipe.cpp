#include "tuner/apply/recipe.h"

#include "compiler/ops/index_check.h"
#include "compiler/passes/arithmetic.h"
#include "compiler/passes/grouping_options.h"
#include "compiler/passes/passes.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

void hashConstants(const Graph& graph, std::string& hashes) {
  for (const Node& node : graph.nodes()) {
    if (node.isConstant()) hashes += stableHash(node.data.bytes());
    if (node.function) hashConstants(*node.function, hashes);
  }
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

ModelKeys keysOf(const Graph& fused) {
  std::string hashes;
  hashConstants(withoutChecks(fused), hashes);
  return {structureKeyOf(fused), stableHash(hashes)};
}

// Checks hold names, and change no result.
std::string structureKeyOf(const Graph& fused) { return stableHash(print(withoutChecks(fused))); }

Recipe recipeAt(const ParetoFront& front, const ParetoPoint& point) {
  Recipe recipe{
      {},
      Evidence{front.keys, point.error, point.leastBudget, front.samples, front.speedupOf(point)}};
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

void checkErrorBudget(double maxError, const PassContext& context) {
  require(maxError > 0 && maxError < 1,
          "--max-error is {}; give a relative error above 0 and below 1, such as 3e-3", maxError);
  require(context[kPrecision] == 0,
          "--max-error chooses the arithmetic of each layer, which --precision fixes; keep one");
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
  if (choices.empty()) return fused;
  fused.context.choices = std::move(choices);
  PassContext context = fused.context;
  context.observer = std::move(onPass);
  fused.module = applyChoices(std::move(fused.module), context);
  return fused;
}

std::string describeArithmetic(const SiteChoices& arithmetic) {
  return arithmetic.empty() ? "no layer has cheaper arithmetic"
                            : countOptions(arithmetic, "layer", "in ");
}

std::string describeGrouping(const SiteChoices& grouping) {
  return countOptions(grouping, "site", "");
}

std::string describe(const Recipe& recipe) {
  return fmt::format("The plan has an error of {:.2g} on {} samples: {}.",
                     recipe.evidence.value().error, recipe.evidence->samples,
                     describeArithmetic(recipe.arithmetic()));
}

}  // namespace hone
