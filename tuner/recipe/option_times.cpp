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
    for (const ArithmeticOption& option : layers[layer].options) keys.back() += option.name;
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

OptionTimes timeOptions(Evaluator& evaluator, const std::vector<Layer>& layers,
                        const std::vector<int>& samples, double seconds) {
  constexpr int kFewestLaps = 2;
  constexpr int kMostLaps = 9;
  const Clock::time_point start = Clock::now();
  OptionTimes least;
  int turns = 0;
  for (const Layer& layer : layers) {
    least.runs.emplace_back(layer.options.size(), HUGE_VAL);
    turns = std::max(turns, count(layer.options));
  }
  least.steps = least.runs;
  for (int turn = 0; turn < kMostLaps * turns; ++turn) {
    if (turn >= kFewestLaps * turns && secondsSince(start) > seconds) break;
    Picks picks;
    for (const Layer& layer : layers) picks.push_back(turn % count(layer.options));
    std::vector<Observation> seen;
    for (const int sample : samples) seen.push_back(evaluator.observe({{sample, picks}})[0]);
    // Load on the machine only ever adds time.
    const auto keepLeast = [&](OptionTable& table, CallTimes Observation::* times) {
      for (int layer = 0; layer < count(layers); ++layer) {
        double mean = 0;
        for (const Observation& one : seen)
          mean += (one.*times).options[layer][picks[layer]] / count(seen);
        table[layer][picks[layer]] = std::min(table[layer][picks[layer]], mean);
      }
    };
    keepLeast(least.steps, &Observation::steps);
    keepLeast(least.runs, &Observation::runs);
  }
  return {pooled(std::move(least.steps), layers), pooled(std::move(least.runs), layers)};
}

}  // namespace hone
