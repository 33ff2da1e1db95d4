#include "tuner/recipe/margin.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace hone::test {
namespace {

/// How many of 1000 further inputs exceed 1.25 times the budget that `samples` others gave.
double excessesPerThousand(int samples, double spread) {
  constexpr int kJobs = 20000;
  std::mt19937_64 engine(samples);
  std::lognormal_distribution<double> error(std::log(1e-3), spread);
  int excesses = 0;
  for (int job = 0; job < kJobs; ++job) {
    std::vector<std::vector<double>> seen(samples);
    for (std::vector<double>& runs : seen) runs = {error(engine)};
    excesses += error(engine) > 1.25 * leastBudgetFor(seen) ? 1 : 0;
  }
  return 1000.0 * excesses / kJobs;
}

TEST(Margin, AboutOneInputInAHundredExceedsItsAllowance) {
  for (const int samples : {1, 2, 4, 6, 12, 32}) {
    SCOPED_TRACE(samples);
    for (const double spread : {0.02, 0.1, 0.25})
      EXPECT_LT(excessesPerThousand(samples, spread), 10) << spread;
    EXPECT_LT(excessesPerThousand(samples, 0.35), 15);
  }
}

TEST(Margin, WidensWithFewerOrMoreVariedSamples) {
  const std::vector<std::vector<double>> many(16, {1e-3});
  const double ofFour = leastBudgetFor({{1e-3}, {1e-3}, {1e-3}, {1e-3}});
  EXPECT_NEAR(leastBudgetFor(many), 1.03e-3, 1e-6);
  EXPECT_GT(ofFour, 1.2e-3);
  EXPECT_GT(leastBudgetFor({{1e-3}}), 2 * ofFour);
  EXPECT_GT(leastBudgetFor({{1e-3}, {3e-4}, {1e-3}, {5e-4}}), 1.3 * ofFour);
}

TEST(Margin, TheStepsOfOneStreamCountAsAFewInputs) {
  const std::vector<double> steps(600, 1e-3);
  EXPECT_DOUBLE_EQ(leastBudgetFor({steps}), leastBudgetFor(std::vector(6, std::vector{1e-3})));
}

TEST(Margin, ASampleWithoutErrorProvesNothing) {
  EXPECT_DOUBLE_EQ(leastBudgetFor({{0}, {0}, {0}, {1e-3}}), leastBudgetFor({{1e-3}}));
  EXPECT_EQ(leastBudgetFor({{1e-3}, {HUGE_VAL}}), HUGE_VAL);
}

}  // namespace
}  // namespace hone::test
