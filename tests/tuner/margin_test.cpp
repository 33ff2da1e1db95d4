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

/// In how many of 1000 jobs the true mean divergence exceeds the budget that its samples gave.
double shortfallsPerThousand(int samples, int rows, double spreadOfTexts) {
  constexpr int kJobs = 2000;
  std::mt19937_64 engine(samples);
  // Both have a mean of 1.
  std::lognormal_distribution<double> ofText(-spreadOfTexts * spreadOfTexts / 2, spreadOfTexts);
  std::lognormal_distribution<double> ofRow(-0.5, 1);
  int shortfalls = 0;
  for (int job = 0; job < kJobs; ++job) {
    std::vector<Divergence> seen(samples);
    for (Divergence& text : seen) {
      const double level = ofText(engine);
      for (int row = 0; row < rows; ++row) text.add({level * ofRow(engine), 1});
    }
    shortfalls += leastDivergenceFor(seen) < 1 ? 1 : 0;
  }
  return 1000.0 * shortfalls / kJobs;
}

TEST(Margin, AMeanDivergenceSeldomExceedsItsBudget) {
  for (const int samples : {2, 4, 12}) {
    for (const int rows : {1, 64})
      EXPECT_LT(shortfallsPerThousand(samples, rows, 0.1), 50) << samples << " of " << rows;
  }
  EXPECT_NEAR(leastDivergenceFor(std::vector(100, Divergence{2.56, 256})), 0.0103, 1e-5);
}

TEST(Divergence, IsThatOfTheSoftmaxOfEachRow) {
  // The exact chances are 1/4 and 3/4 in both rows, and the others 1/2 each, and then exact.
  const float three = std::log(3.0F);
  Divergence divergence;
  divergence.add(Tensor::ofFloats({2, 2}, {7, 7, 100, 100 + three}),
                 Tensor::ofFloats({2, 2}, {0, three, 0, three}));
  EXPECT_NEAR(divergence.mean(), (0.25 * std::log(0.5) + 0.75 * std::log(1.5)) / 2, 1e-6);
  EXPECT_EQ(divergence.agreeing, 1);
}

TEST(Divergence, PassesOverMaskedClassesButNotOverNewNaNs) {
  const Tensor masked = Tensor::ofFloats({2}, {-HUGE_VALF, 1});
  Divergence divergence;
  divergence.add(masked, masked);
  EXPECT_EQ(divergence.mean(), 0);
  divergence.add(Tensor::ofFloats({2}, {NAN, 1}), masked);
  EXPECT_EQ(divergence.mean(), HUGE_VAL);
}

}  // namespace
}  // namespace hone::test
