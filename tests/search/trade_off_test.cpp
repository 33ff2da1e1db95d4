#include "search/graph/trade_off.h"

#include <cmath>

#include "tests/support/kernel_checker.h"

namespace hone::test {
namespace {

using LayerCosts = std::vector<std::vector<OptionCost>>;

/// The least seconds of the layers from `first` on, by trying all their options.
double leastSeconds(const LayerCosts& layers, int first, double variance) {
  if (first == count(layers)) return 0;
  double least = HUGE_VAL;
  for (const OptionCost& option : layers[first]) {
    if (option.variance <= variance)
      least = std::min(
          least, option.seconds + leastSeconds(layers, first + 1, variance - option.variance));
  }
  return least;
}

TEST(TradeOff, KeepsToTheErrorAndComesNearTheBestPlan) {
  double excess = 0;
  const int seeds = seedCount(40);
  for (int seed = 0; seed < seeds; ++seed) {
    Random random(seed);
    LayerCosts layers;
    while (count(layers) < 8) {
      const double seconds = 1 + random.unit();
      const double gain = std::pow(10, -2 * random.unit());
      layers.push_back(
          {{seconds, 0}, {seconds * (0.4 + random.unit()), 1e-2 * gain}, {seconds * 0.3, gain}});
    }
    const TradeOff tradeOff(layers);
    const double error = std::pow(10, -1.5 * random.unit());
    const Picks picks = tradeOff.within(error);
    EXPECT_LE(tradeOff.predictedError(picks), error);
    excess += tradeOff.secondsOf(picks) / leastSeconds(layers, 0, error * error) - 1;
  }
  EXPECT_LT(excess / seeds, 0.02);
}

TEST(TradeOff, PassesOverWhatFailsOrGainsNothing) {
  const TradeOff tradeOff(
      {{{1, 0}, {HUGE_VAL, 1e-9}, {0.1, HUGE_VAL}, {0.99, 1e-9}}, {{1, 0}, {0.5, 0}}});
  EXPECT_EQ(tradeOff.within(0.5), (Picks{0, 1}));
}

}  // namespace
}  // namespace hone::test
