#include "tuner/apply/stored_plan.h"

#include "compiler/ops/index_check.h"
#include "compiler/passes/arithmetic.h"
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

}  // namespace

ModelKeys keysOf(const Graph& fused) {
  std::string hashes;
  hashConstants(withoutChecks(fused), hashes);
  return {structureKeyOf(fused), stableHash(hashes)};
}

// Checks hold names, and change no result.
std::string structureKeyOf(const Graph& fused) { return stableHash(print(withoutChecks(fused))); }

void checkErrorBudget(double maxError, const PassContext& context) {
  require(maxError > 0 && maxError < 1,
          "--max-error is {}; give a relative error above 0 and below 1, such as 3e-3", maxError);
  require(context[kPrecision] == 0,
          "--max-error chooses the arithmetic of each layer, which --precision fixes; keep one");
}

MeasuredPlan planAt(const ParetoFront& front, const ParetoPoint& point) {
  MeasuredPlan plan{
      {}, front.keys, point.error, point.leastBudget, front.samples, front.speedupOf(point)};
  for (int layer = 0; layer < count(front.layers); ++layer)
    plan.choices[front.layers[layer].site] = point.options[layer];
  return plan;
}

void requireBuildable(const MeasuredPlan& plan, const Graph& fused) {
  const std::vector<Layer> layers = layersOf(fused);
  const auto isPlanned = [&](const Layer& layer) { return plan.choices.contains(layer.site); };
  require(layers.size() == plan.choices.size() && std::ranges::all_of(layers, isPlanned),
          "the plan is for other layers than this release finds in the model");
  for (const Layer& layer : layers) {
    const std::string& option = plan.choices.at(layer.site);
    require(std::ranges::count(layer.options, option, &ArithmeticOption::name) > 0,
            "the plan gives {} the option {}, which it lacks", quote(layer.site), quote(option));
  }
}

ParetoFront findFront(const PreparedModel& model, double maxError, std::span<Database> databases) {
  require(!databases.empty(), "no --tuning-records were given");
  const ModelKeys keys = keysOf(model.module.graph);
  std::string problem = fmt::format("{} has no plan for this model with these flags",
                                    databases.size() == 1 ? databases[0].path() : "each database");
  for (Database& database : databases) {
    std::optional<ParetoFront> best;
    for (ParetoFront& front : database.fronts(keys.structure)) {
      if (front.keys.weights != keys.weights) {
        problem = fmt::format(
            "the plan in {} is for other weights. Its schedules still apply, but the error must be "
            "measured again",
            database.path());
      } else if (front.target.cpu != model.target.cpu || !front.target.transfersTo(model.target)) {
        problem = fmt::format("the plan in {} is for another target: {} with {} cores",
                              database.path(), quote(front.target.cpu), front.target.cores);
      } else if (!best || (best->maxError < maxError && front.maxError > best->maxError)) {
        best = std::move(front);
      }
    }
    if (best) return *best;
  }
  fail("{}", problem);
}

std::string summaryOf(const SiteChoices& choices) {
  std::map<std::string, int> layers;
  for (const auto& [site, option] : choices) ++layers[option];
  std::vector<std::string> parts;
  parts.reserve(layers.size());
  for (const auto& [option, number] : layers) {
    const char* noun = !parts.empty() ? "" : number == 1 ? " layer" : " layers";
    parts.push_back(fmt::format("{}{} in {}", number, noun, printable(option)));
  }
  return parts.empty() ? "no layer has cheaper arithmetic" : join(parts, ", ");
}

std::string describe(const MeasuredPlan& plan) {
  return fmt::format("The plan has an error of {:.2g} on {} samples: {}.", plan.error, plan.samples,
                     summaryOf(plan.choices));
}

}  // namespace hone
