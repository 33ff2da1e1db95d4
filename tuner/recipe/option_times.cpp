#include "tuner/recipe/option_times.h"

#include <cmath>

#include "compiler/support/process.h"

namespace hone {
namespace {

/// Layers of one workload get the same ratios between their options, which have less noise.
OptionTable pooled(OptionTable seconds, const std::vector<Layer>& layers) {
  std::vector<std::string> keys;
  std::map<std::string, std::vector<double>> sums;
  for (int layer = 0; layer < count(layers); ++layer) {
    keys.push_back(workloadKeyOf(*layers[layer].options.back().function));
    std::vector<double>& sum = sums.try_emplace(keys.back(), seconds[layer].size()).first->second;
    std::ranges::transform(sum, seconds[layer], sum.begin(), std::plus());
  }
  for (int layer = 0; layer < count(layers); ++layer) {
    const std::vector<double>& sum = sums[keys[layer]];
    for (int option = 1; option < count(sum) && sum[0] > 0; ++option)
      seconds[layer][option] = seconds[layer][0] * sum[option] / sum[0];
  }
  return seconds;
}

}  // namespace

OptionTable timeOptions(Evaluator& evaluator, const std::vector<Layer>& layers,
                        const std::vector<int>& samples, double seconds) {
  constexpr int kFewestLaps = 2;
  constexpr int kMostLaps = 9;
  const Clock::time_point start = Clock::now();
  OptionTable least;
  int turns = 0;
  for (const Layer& layer : layers) {
    least.emplace_back(layer.options.size(), HUGE_VAL);
    turns = std::max(turns, count(layer.options));
  }
  for (int turn = 0; turn < kMostLaps * turns; ++turn) {
    if (turn >= kFewestLaps * turns && secondsSince(start) > seconds) break;
    Picks picks;
    for (const Layer& layer : layers) picks.push_back(turn % count(layer.options));
    std::vector<double> means(layers.size());
    for (const int sample : samples) {
      const OptionTable seen = evaluator.observe({{sample, picks}})[0].seconds;
      for (int layer = 0; layer < count(layers); ++layer)
        means[layer] += seen[layer][picks[layer]] / count(samples);
    }
    // Load on the machine only ever adds time.
    for (int layer = 0; layer < count(layers); ++layer)
      least[layer][picks[layer]] = std::min(least[layer][picks[layer]], means[layer]);
  }
  return pooled(std::move(least), layers);
}

}  // namespace hone
