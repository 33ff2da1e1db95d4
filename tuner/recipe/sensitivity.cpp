#include "tuner/recipe/sensitivity.h"

#include <cmath>

namespace hone {
namespace {

/// Layers that are probed in one run.
struct Neighbours {
  std::vector<int> layers;
  double variance = 0;  ///< Of the model's result, with the coarsest option in each.
};

int coarsestOf(const std::vector<double>& variances) {
  const auto finiteOrZero = [](double variance) { return std::isfinite(variance) ? variance : 0; };
  return static_cast<int>(std::ranges::max_element(variances, {}, finiteOrZero) -
                          variances.begin());
}

void cutInto(int64_t parts, const std::vector<int>& layers, std::vector<Neighbours>& groups) {
  const auto startOf = [&](int64_t part) { return layers.begin() + part * count(layers) / parts; };
  for (int64_t part = 0; part < parts; ++part)
    groups.push_back({{startOf(part), startOf(part + 1)}});
}

/// Half of the runs go to equal groups, and the rest to the halves of those that err the most.
std::vector<Neighbours> probeGroups(Evaluator& evaluator, int sample, const OptionTable& local,
                                    const std::vector<int>& layers, int runs) {
  std::vector<Neighbours> probed;
  std::vector<Neighbours> next;
  cutInto(runs >= count(layers) ? count(layers) : ceilDiv(runs, 2), layers, next);
  while (!next.empty()) {
    std::vector<Experiment> experiments;
    for (const Neighbours& group : next) {
      Picks& picks = experiments.emplace_back(Experiment{sample, Picks(local.size()), true}).picks;
      for (const int layer : group.layers) picks[layer] = coarsestOf(local[layer]);
    }
    const std::vector<Observation> seen = evaluator.observe(experiments);
    for (int i = 0; i < count(next); ++i) probed.push_back({next[i].layers, seen[i].variance()});
    runs -= count(std::exchange(next, {}));
    std::ranges::stable_sort(probed, {}, [](const Neighbours& group) {
      return count(group.layers) > 1 ? group.variance : 0;
    });
    while (count(next) < evaluator.width() && count(next) + 2 <= runs && !probed.empty() &&
           count(probed.back().layers) > 1) {
      cutInto(2, probed.back().layers, next);
      probed.pop_back();
    }
  }
  return probed;
}

}  // namespace

OptionTable variancesOn(Evaluator& evaluator, int sample, const std::vector<PlanLayer>& layers,
                        const std::vector<int>& chosen, int runs) {
  Picks picks(layers.size());
  for (const int layer : chosen) picks[layer] = HONE_EVERY_OPTION;
  const OptionTable local = evaluator.observe({{sample, picks, true}})[0].localVariances;
  std::vector<int> erring = chosen;
  std::erase_if(erring, [&](int layer) { return coarsestOf(local[layer]) == 0; });
  // An error that is added to a residual looks small, so those of unlike layers do not compare.
  std::map<std::string, int> firstOfKind;
  for (const int layer : erring) firstOfKind.try_emplace(layers[layer].name, layer);
  std::ranges::stable_sort(erring, {}, [&](int layer) { return firstOfKind[layers[layer].name]; });
  OptionTable variances(layers.size());
  for (const auto& [neighbours, variance] : probeGroups(evaluator, sample, local, erring, runs)) {
    if (variance == 0) continue;
    double injected = 0;
    for (const int layer : neighbours) injected += local[layer][coarsestOf(local[layer])];
    for (const int layer : neighbours) {
      for (const double own : local[layer])
        variances[layer].push_back(own > 0 ? own * variance / injected : 0);
    }
  }
  return variances;
}

}  // namespace hone
