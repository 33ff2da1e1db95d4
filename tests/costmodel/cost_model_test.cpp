#include "costmodel/cost_model.h"

#include <cmath>

#include "costmodel/footprint.h"
#include "costmodel/store_profile.h"
#include "search/space.h"
#include "tests/support/graphs.h"

namespace hone::test {
namespace {

Target zen3() { return parseTarget("llvm -mtriple=x86_64-linux-gnu -mcpu=znver3 -num-cores=1"); }

Candidate tiledProduct(int rows, int width) {
  const std::string trace = fmt::format(
      "split matmul 0 {0}\nsplit matmul 1 {1}\nsplit matmul 1 8\nreorder matmul 1 {1} 0 {0} 2 1 0 "
      "1 1 8 1 1\n"
      "unroll matmul 0 1\nunroll matmul 1 8\nvectorize matmul 1 1\n",
      rows, width);
  return *SearchSpace(toProgram(denseLayer(48, 256, 96)), zen3()).replay(*parseTrace(trace));
}

StoreProfile hottestStore(const Candidate& candidate) {
  return std::ranges::max(profileStores(candidate.kernel, candidate.kernel.phases[0], zen3()), {},
                          &StoreProfile::flops);
}

TEST(Features, CountTheWorkOfARegisterTile) {
  const StoreProfile store = hottestStore(tiledProduct(6, 16));
  EXPECT_EQ(store.accumulators, 12);
  EXPECT_EQ(store.operations, 12);
  EXPECT_EQ(store.loads, 6 + 2);
  EXPECT_EQ(store.broadcasts, 6);
  EXPECT_EQ(store.laneUse, 1);
  EXPECT_EQ(store.registerPressure, 15.0 / 16);
  EXPECT_EQ(store.flops, 2 * 48 * 256 * 96);
  EXPECT_EQ(store.reusedBytes, 256 * 16 * 4);
}

TEST(Features, TheEstimatePrefersATileThatFillsTheRegistersWithoutSpilling) {
  const double good = tiledProduct(6, 16).features.estimatedCycles;
  EXPECT_LT(good, tiledProduct(12, 16).features.estimatedCycles);
  EXPECT_LT(good, tiledProduct(2, 16).features.estimatedCycles);
}

TEST(Footprint, CountsCacheLines) {
  const Var row{0, 10};
  const Var column{1, 32};
  const std::vector<Var> both{row, column};
  EXPECT_EQ(distinctBlocks(Index(row) * 32 + column, both, 16), 20);
  EXPECT_EQ(distinctBlocks(Index(row) * 1000 + column, both, 16), 20);
  EXPECT_EQ(distinctBlocks(Index(column) * 1000, both, 16), 32);
  EXPECT_EQ(distinctBlocks(Index(row) + column, both, 1), 41);
}

TEST(Footprint, ACacheThatHoldsEverythingLoadsItOnce) {
  TestGraph g;
  const NodeId left = g.input({64, 64});
  const Graph product = g.returning(g.op("matmul", {left, g.input({64, 64})}));
  const auto [small, large] =
      cacheTraffic(SearchSpace(toProgram(product), zen3()).replay({})->kernel, {8192, 1 << 20});
  EXPECT_EQ(large, 3 * 64 * 64 * 4);
  EXPECT_GE(small, 64 * 64 * 64 * 4);  // The right matrix again for every row.
}

TEST(CostModel, LearnsOnSomeTasksWhatHoldsForAnother) {
  // A machine on which the second feature costs much, and the estimate knows nothing of it.
  Random random(1);
  const auto draw = [&] {
    return Features{{static_cast<float>(random.unit()), static_cast<float>(random.unit())},
                    1 + random.unit()};
  };
  const auto seconds = [](const Features& features) {
    return features.estimatedCycles * std::exp(3 * features.values[1]);
  };
  CostModel model;
  const auto pairsInOrder = [&] {
    int right = 0;
    for (int i = 0; i < 200; ++i) {
      const Features a = draw();
      const Features b = draw();
      const std::vector<double> costs = model.predict({&a, &b});
      right += (costs[0] < costs[1]) == (seconds(a) < seconds(b)) ? 1 : 0;
    }
    return right;
  };
  EXPECT_LT(pairsInOrder(), 140);
  for (int i = 0; i < 300; ++i) {
    const Features features = draw();
    model.add(std::to_string(i % 3), features, seconds(features) * std::pow(100, i % 3));
  }
  model.update();
  EXPECT_GT(pairsInOrder(), 180);
}

}  // namespace
}  // namespace hone::test
