#include "search/strategies/strategy.h"

#include <cmath>
#include <set>

#include "tests/support/graphs.h"

namespace hone::test {
namespace {

Target zen3() { return parseTarget("llvm -mtriple=x86_64-linux-gnu -mcpu=znver3 -num-cores=2"); }

/// A made-up machine whose favourite decisions are far from the default ones.
double pretendSeconds(const Candidate& candidate) {
  const std::map<std::string, int64_t> favourite{{"matmul.vectors", 4},
                                                 {"matmul.rows", 2},
                                                 {"matmul.unroll", 4},
                                                 {"matmul.in_registers", 0},
                                                 {"matmul.blocks0", 3}};
  double seconds = 1;
  for (const auto& [name, value] : favourite) {
    if (!contains(candidate.trace.decisions, Decision{name, value})) seconds *= 3;
  }
  return seconds;
}

struct Outcome {
  std::vector<std::string> hashes;
  double best = HUGE_VAL;
};

Outcome search(const Graph& function, bool guided, uint64_t seed, int rounds) {
  const SearchSpace space(toProgram(function), zen3());
  CostModel model;
  const auto strategy =
      guided ? makeEvolutionarySearch(space, model, seed) : makeRandomReplay(space, seed);
  Outcome outcome;
  for (int round = 0; round < rounds; ++round) {
    for (const Candidate& candidate : strategy->propose(12)) {
      outcome.hashes.push_back(candidate.codeHash());
      outcome.best = std::min(outcome.best, pretendSeconds(candidate));
      strategy->observe(candidate.trace.decisions, pretendSeconds(candidate));
      model.add("task", candidate.features, pretendSeconds(candidate));
    }
    model.update();
  }
  return outcome;
}

TEST(Strategies, AreSeededAndNeverRepeatThemselves) {
  for (const bool guided : {false, true}) {
    const Graph layer = denseLayer(67, 300, 96);
    const std::vector<std::string> hashes = search(layer, guided, 1, 4).hashes;
    EXPECT_EQ(std::set(hashes.begin(), hashes.end()).size(), 48);
    EXPECT_EQ(search(layer, guided, 1, 4).hashes, hashes);
    EXPECT_NE(search(layer, guided, 2, 4).hashes, hashes);
  }
}

TEST(Strategies, StopWhenASmallSpaceIsExhausted) {
  TestGraph g;
  const Graph function = g.returning(g.op("relu", {g.input({40})}));
  for (const bool guided : {false, true}) {
    const size_t proposed = search(function, guided, 1, 3).hashes.size();
    EXPECT_GT(proposed, 1);
    EXPECT_EQ(search(function, guided, 1, 6).hashes.size(), proposed);
  }
}

TEST(EvolutionarySearch, BeatsRandomReplayOnAMachineThatMisleadsTheEstimate) {
  double advantage = 1;
  for (int seed = 0; seed < 3; ++seed) {
    const Graph layer = denseLayer(67, 300, 96);
    advantage *= search(layer, false, seed, 12).best / search(layer, true, seed, 12).best;
  }
  EXPECT_GT(advantage, 1);
}

TEST(EvolutionarySearch, MeasuresATrustedSuggestionFirst) {
  const SearchSpace space(toProgram(denseLayer(67, 300, 96)), zen3());
  const CostModel model;
  const auto strategy = makeEvolutionarySearch(space, model, 1);
  const std::vector<Decision> poor{{"matmul.vectors", 1}, {"matmul.rows", 1}};
  strategy->suggest(poor, true);
  EXPECT_THAT(strategy->propose(12).at(0).trace.decisions, testing::IsSupersetOf(poor));
}

TEST(EvolutionarySearch, RefiningTriesEachAdjacentOptionOnce) {
  const SearchSpace space(toProgram(denseLayer(67, 300, 96)), zen3());
  const CostModel model;
  const auto strategy = makeEvolutionarySearch(space, model, 1);
  const Trace centre = space.sample(Sampler({{"matmul.vectors", 1}, {"matmul.rows", 7}}))->trace;
  std::multiset<int64_t> otherRows;
  for (const Candidate& candidate : strategy->refine(centre.decisions, 100)) {
    const int64_t rows =
        std::ranges::find(candidate.trace.decisions, "matmul.rows", &Decision::name)->value;
    if (rows != 7 && contains(candidate.trace.decisions, Decision{"matmul.vectors", 1}))
      otherRows.insert(rows);
  }
  EXPECT_THAT(otherRows, testing::ElementsAre(6, 8));
  EXPECT_TRUE(strategy->refine(centre.decisions, 100).empty());
}

TEST(EvolutionarySearch, GivesTheRulesAndASpaceBesideThemAShareHoweverTheyRank) {
  const auto isOwn = [](const Candidate& candidate) {
    return print(candidate.trace).find("own_space 1") != std::string::npos;
  };
  const auto unrolled = [](Sketch& sketch) {
    const int64_t factor = sketch.sampler.choose("factor", {2, 3, 4, 5, 6, 10, 12, 15, 20}, 2);
    sketch.apply(fmt::format("split matmul 2 {0}\nunroll matmul 2 1", factor));
    return std::string();
  };
  for (const bool favoursOwn : {false, true}) {
    const auto rank = [&](const std::vector<Candidate>& candidates) {
      std::vector<double> times(candidates.size());
      std::ranges::transform(candidates, times.begin(),
                             [&](const auto& one) { return isOwn(one) == favoursOwn ? 1 : 1000; });
      return times;
    };
    const SearchSpace space =
        SearchSpace(toProgram(denseLayer(67, 300, 96)), zen3()).with({unrolled, true, rank});
    const CostModel model;
    for (int seed = 0; seed < 3; ++seed) {
      const std::vector<Candidate> picked = makeEvolutionarySearch(space, model, seed)->propose(8);
      EXPECT_THAT(std::ranges::count_if(picked, isOwn),
                  testing::AllOf(testing::Ge(2), testing::Le(6)));
    }
  }
}

TEST(Sampler, AFixedValueBecomesTheNearestOption) {
  Sampler sampler({{"rows", 14}});
  EXPECT_EQ(sampler.choose("rows", {1, 2, 6}, 2), 6);
  EXPECT_EQ(sampler.choose("vectors", {1, 2, 6}, 2), 2);
}

TEST(GridSearch, StartsAtTheDefaultAndCoversWhatRandomDrawsFind) {
  const SearchSpace space(toProgram(denseLayer(3, 8, 16)), zen3());
  const std::vector<Candidate> grid = makeGridSearch(space)->propose(100000);
  EXPECT_EQ(grid.at(0).trace, space.defaultCandidate().trace);
  std::set<std::string> hashes;
  for (const Candidate& candidate : grid) EXPECT_TRUE(hashes.insert(candidate.codeHash()).second);
  for (const Candidate& drawn : makeRandomReplay(space, 1)->propose(40))
    EXPECT_TRUE(hashes.contains(drawn.codeHash()));
}

}  // namespace
}  // namespace hone::test
