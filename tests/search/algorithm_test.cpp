// The algorithms and vector axes that rules offer, against the interpreter's direct result.
#include <set>

#include "compiler/ops/op.h"
#include "compiler/ops/winograd.h"
#include "search/strategies/strategy.h"
#include "tests/support/graphs.h"
#include "tests/support/kernel_checker.h"

namespace hone::test {
namespace {

template <class Kind>
bool hasStep(const Candidate& candidate) {
  return std::ranges::any_of(candidate.trace.steps,
                             [](const Step& step) { return std::holds_alternative<Kind>(step); });
}

Target targetOfSeed(int seed) {
  return seed % 3 == 2 && hostTarget().isX86() ? parseTarget("llvm -mcpu=x86-64-v2 -num-cores=2")
                                               : hostTarget(1 + seed % 2);
}

Shape channelsLast(int rank) {
  Shape order = axisRange(2, rank);
  order.insert(order.begin(), 0);
  order.push_back(1);
  return order;
}

/// Of any rank, window, stride, dilation and groups. Half of them read channels-first data.
Graph randomConvolution(int seed, bool isDepthwise, bool writesChannelsFirst) {
  Random random(seed);
  TestGraph g(seed);
  const int rank = 1 + seed % 3;
  const int64_t groups = isDepthwise ? 3 + random.below(20) : random.pick(Shape{1, 1, 2});
  const int64_t channels = isDepthwise ? 1 : random.pick(Shape{3, 5, 16});
  const int64_t filters = isDepthwise ? 1 : groups > 1 ? 16 : random.pick(Shape{7, 16, 40});
  Shape data{1 + random.below(2), groups * channels};
  Shape window;
  Attrs attrs{{"groups", {groups}}, {"pads", Shape(2 * static_cast<size_t>(rank))}};
  for (int axis = 0; axis < rank; ++axis) {
    const bool isLast = axis + 1 == rank;
    const int64_t stride = attrs["strides"].emplace_back(random.pick(Shape{1, 1, 2, 3}));
    const int64_t dilation =
        attrs["dilations"].emplace_back(random.pick(Shape{1, 1, 2, isLast ? 5 : 1}));
    const int64_t taps = window.emplace_back(isLast ? 2 * stride + random.below(4)
                                                    : 1 + random.below(rank == 3 ? 3 : 5));
    attrs["pads"][axis] = random.below(3);
    attrs["pads"][rank + axis] = random.below(3);
    data.push_back(taps * dilation + stride * (isLast ? 20 + random.below(20) : random.below(6)));
  }
  window.insert(window.end(), {channels, groups * filters});
  const Shape order = channelsLast(rank + 2);
  NodeId x = kNoNode;
  if (random.chance(0.5)) {
    x = g.op("transpose", {g.input(data)}, {{"order", order}});
  } else {
    std::rotate(data.begin() + 1, data.begin() + 2, data.end());
    x = g.input(data);
  }
  NodeId y = g.op("conv", {x, g.weights(window)}, attrs);
  if (random.chance(0.7)) y = g.op("relu", {g.op("add", {y, g.weights({groups * filters})})});
  return g.returning(
      writesChannelsFirst ? g.op("transpose", {y}, {{"order", inversePermutation(order)}}) : y);
}

/// Checks two random schedules under the `fixed` decisions. Returns how many have a `Kind`.
template <class Kind>
int checkDraws(const Graph& function, const Target& target, const std::vector<Decision>& fixed,
               int seed, Runner& runner) {
  constexpr int kDraws = 2;
  const SearchSpace space(toProgram(function), target);
  std::vector<Candidate> candidates;
  for (int draw = 0; draw < kDraws; ++draw) {
    Result<Candidate> sampled = space.sample(Sampler(fixed, 2 * seed + draw, draw == 0 ? 0.2 : 1));
    // Only the limit on code may refuse a draw.
    if (!sampled) {
      EXPECT_THAT(sampled.reason(), testing::HasSubstr("statements")) << print(function);
      continue;
    }
    EXPECT_EQ(space.replay(*parseTrace(print(sampled->trace)))->codeHash(), sampled->codeHash());
    candidates.push_back(*sampled);
  }
  expectInterpreterResult(function, target, candidates, runner);
  return static_cast<int>(std::ranges::count_if(candidates, hasStep<Kind>));
}

/// The same decision for a stage that is the output, and for one that is not.
std::vector<Decision> deciding(const std::string& stage, const std::string& what, int64_t value) {
  return {{what, value}, {stage + "." + what, value}};
}

TEST(Winograd, EveryFormOfOneAxisEqualsTheDirectConvolution) {
  Runner runner = testRunner();
  for (int64_t taps = 2; taps < kMostWinogradPoints; ++taps) {
    TestGraph g;
    const Graph function = g.returning(
        g.op("conv", {g.input({1, 29, 3}), g.weights({taps, 3, 4})},
             {{"strides", {1}}, {"dilations", {1}}, {"pads", {1, 0}}, {"groups", {1}}}));
    const SearchSpace space(toProgram(function), hostTarget());
    std::vector<Candidate> candidates;
    for (int64_t tile = 2; tile + taps - 1 <= kMostWinogradPoints; ++tile)
      candidates.push_back(*space.replay({{}, {steps::Winograd{"conv", false, {{tile, taps}}}}}));
    expectInterpreterResult(function, space.target(), candidates, runner);
  }
}

TEST(Winograd, EqualsTheDirectConvolutionOfAnyShape) {
  Runner runner = testRunner();
  int transformed = 0;
  for (int seed = 0; seed < seedCount(24); ++seed) {
    SCOPED_TRACE(seed);
    std::vector<Decision> fixed = deciding("conv", "winograd", 2 + seed % 5);
    std::ranges::copy(deciding("conv", "vector_axis", 0), std::back_inserter(fixed));
    transformed += checkDraws<steps::Winograd>(randomConvolution(seed, false, seed % 4 == 3),
                                               targetOfSeed(seed / 3), fixed, seed, runner);
  }
  EXPECT_GE(transformed, seedCount(24));
}

TEST(Winograd, AGridOfTilesEqualsTheDirectConvolution) {
  Runner runner = testRunner();
  int transformed = 0;
  for (int seed = 0; seed < seedCount(12); ++seed) {
    SCOPED_TRACE(seed);
    const Graph function = randomConvolution(seed, false, false);
    const SearchSpace space(toProgram(function), hostTarget());
    const int rank = 1 + seed % 3;
    steps::Winograd step{"conv", true, std::vector(rank, FilterForm{1, 1})};
    step.axes.back() = {2 + seed % 3, 2};
    Result<Candidate> candidate = space.replay({{}, {step}});
    if (!candidate) continue;
    expectInterpreterResult(function, space.target(), {*candidate}, runner);
    ++transformed;
  }
  EXPECT_GE(transformed, seedCount(12) / 2);
}

TEST(Strassen, EqualsTheDirectProduct) {
  Runner runner = testRunner();
  int halved = 0;
  for (int seed = 0; seed < seedCount(12); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    TestGraph g(seed);
    const int64_t depth = 128 + 4 * random.below(12);
    const int64_t columns = 64 * int64_t{1 + random.below(3)};
    NodeId y = kNoNode;
    if (seed % 3 == 2) {
      y = g.conv(g.input({1, 14, 15, depth}), columns, random.pick(Shape{1, 2}), 2);
    } else {
      const NodeId x = g.input({1 + random.below(2), 48 + random.below(30), depth});
      y = g.op("matmul",
               {x, seed % 3 == 0 ? g.weights({depth, columns}) : g.input({depth, columns})});
    }
    if (seed % 4 > 0) y = g.op("gelu", {g.op("add", {y, g.input(g.shape(y))})});
    std::vector<Decision> fixed;
    for (const char* stage : {"conv", "matmul"}) {
      for (const Decision& decision : {Decision{"strassen", 1 + seed / 3 % 2},
                                       {"winograd", 1},
                                       {"winograd0", 1},
                                       {"vector_axis", 0}})
        std::ranges::copy(deciding(stage, decision.name, decision.value),
                          std::back_inserter(fixed));
    }
    halved +=
        checkDraws<steps::Strassen>(g.returning(y), targetOfSeed(seed / 2), fixed, seed, runner);
  }
  EXPECT_EQ(halved, 2 * seedCount(12));
}

TEST(Strassen, IsNeverTheDefault) {
  const SearchSpace space(toProgram(denseLayer(512, 512, 512)), hostTarget());
  EXPECT_FALSE(hasStep<steps::Strassen>(space.defaultCandidate()));
}

TEST(VectorAxis, AnyGivesTheSameResult) {
  Runner runner = testRunner();
  int permuted = 0;
  for (int seed = 0; seed < seedCount(18); ++seed) {
    SCOPED_TRACE(seed);
    const Graph function = seed % 6 == 5 ? denseLayer(17 + seed, 9, 3 + seed % 7)
                                         : randomConvolution(seed, seed % 2 == 0, seed % 4 < 2);
    std::vector<Decision> fixed = deciding("conv", "vector_axis", 1);
    fixed.push_back({"matmul.vector_axis", 1});
    permuted += checkDraws<steps::Permute>(function, targetOfSeed(seed / 2), fixed, seed, runner);
  }
  EXPECT_GE(permuted, seedCount(18));
}

TEST(SharedReductions, EqualTheInterpreter) {
  Runner runner = testRunner();
  int shared = 0;
  for (int seed = 0; seed < seedCount(8); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    TestGraph g(seed);
    const NodeId x = g.input({1 + random.below(3), 20000 + random.below(999)});
    const std::string op = std::array{"matmul", "reduce_max", "reduce_sum", "softmax"}.at(seed % 4);
    const NodeId y = op == "matmul"
                         ? g.op(op, {x, g.weights({g.shape(x)[1], 1 + random.below(40)})})
                         : g.op(op, {x}, {{"axes", {1}}});
    shared += checkDraws<steps::ShareReduction>(
        g.returning(y), hostTarget(2), deciding(op == "softmax" ? "peak" : op, "shares", 2 + seed),
        seed, runner);
  }
  EXPECT_EQ(shared, 2 * seedCount(8));
}

/// Masks hide whole blocks, and the scores of two blocks differ by more than exp can span.
Graph maskedAttention(int seed, int64_t keys) {
  Random random(seed);
  TestGraph g(seed);
  const int64_t heads = 1 + random.below(3);
  std::vector<double> mask(keys);
  for (int64_t key = 0; key < keys; ++key)
    mask[key] = key < keys / 2 ? std::array{0.0, -HUGE_VAL, -100.0}.at(seed % 3) : 0;
  const NodeId scores =
      g.op("add",
           {g.op("matmul", {g.input({heads, 1 + random.below(40), 5}), g.input({heads, 5, keys})}),
            g.addConstant(Tensor::ofReals({DType::Float32, {keys}}, mask))});
  const NodeId weights = g.op("softmax", {g.op("keep", {scores})}, {{"axes", {2}}});
  const NodeId values = g.input({seed % 2 == 0 ? heads : 1, keys, 3 + random.below(30)});
  const NodeId y = g.op("matmul", {g.op("keep", {weights}), values});
  return g.returning(seed % 4 < 2 ? y : g.op("relu", {y}));
}

TEST(SoftmaxInBlocks, EqualsTheInterpreter) {
  Runner runner = testRunner();
  int split = 0;
  for (int seed = 0; seed < seedCount(12); ++seed) {
    SCOPED_TRACE(seed);
    const int64_t blocks = 1 + seed % 4;
    split += checkDraws<steps::SplitSoftmax>(
        maskedAttention(seed, blocks * (128 + seed)), targetOfSeed(seed / 2),
        deciding("matmul_2", "softmax_blocks", blocks), seed, runner);
  }
  EXPECT_EQ(split, 2 * seedCount(12));
}

/// Its windows are large and overlap. Some read and write channels-first data.
Graph randomPool(int seed) {
  Random random(seed);
  TestGraph g(seed);
  const int rank = 1 + seed % 3;
  Shape data{1 + random.below(2), 1 + random.below(20)};
  Attrs attrs{{"pads", Shape(2 * static_cast<size_t>(rank))}};
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t taps = attrs["window"].emplace_back(rank == 1   ? 30 + 6 * random.below(9)
                                                      : rank == 2 ? 8 + random.below(9)
                                                                  : 4 + random.below(2));
    const int64_t dilation = attrs["dilations"].emplace_back(random.pick(Shape{1, 1, 2}));
    attrs["strides"].push_back(axis == 0 ? random.pick(Shape{1, 1, 2}) : 1);
    attrs["pads"][axis] = random.below(3);
    attrs["pads"][rank + axis] = random.below(3);
    data.push_back(taps * dilation + (rank == 1 ? 60 : 24 / rank) + random.below(9));
  }
  const Shape order = channelsLast(rank + 2);
  const bool isChannelsFirst = random.chance(0.5);
  if (!isChannelsFirst) std::rotate(data.begin() + 1, data.begin() + 2, data.end());
  NodeId x = g.input(data, random.pick(std::vector{DType::Float32, DType::Float32, DType::Int8}));
  if (isChannelsFirst) x = g.op("transpose", {x}, {{"order", order}});
  const NodeId y = g.op(seed % 2 == 0 ? "max_pool" : "sum_pool", {x}, attrs);
  return g.returning(
      isChannelsFirst ? g.op("transpose", {y}, {{"order", inversePermutation(order)}}) : y);
}

TEST(PoolsInPasses, EqualTheInterpreter) {
  Runner runner = testRunner();
  int split = 0;
  for (int seed = 0; seed < seedCount(18); ++seed) {
    SCOPED_TRACE(seed);
    split += checkDraws<steps::SplitWindow>(
        randomPool(seed), targetOfSeed(seed / 3),
        deciding(seed % 2 == 0 ? "max_pool" : "sum_pool", "window_passes",
                 seed % 3 == 0 ? 2 : 1 + seed / 6 % 2),
        seed, runner);
  }
  EXPECT_GE(split, seedCount(18));
}

TEST(PoolsInPasses, AreTheDefaultOnlyWhereWindowsOverlapMuch) {
  const auto takesPasses = [](int64_t taps, int64_t stride) {
    TestGraph g;
    const Attrs attrs{{"window", {taps, taps}},
                      {"strides", {stride, stride}},
                      {"dilations", {1, 1}},
                      {"pads", {0, 0, 0, 0}}};
    const Graph pool = g.returning(g.op("max_pool", {g.input({1, 56, 56, 16})}, attrs));
    return hasStep<steps::SplitWindow>(
        SearchSpace(toProgram(pool), hostTarget()).defaultCandidate());
  };
  EXPECT_TRUE(takesPasses(13, 1));
  EXPECT_FALSE(takesPasses(3, 2));
  EXPECT_FALSE(takesPasses(8, 8));
  EXPECT_FALSE(takesPasses(56, 1));
}

TEST(Transposes, OfAnyTypeAndExtentsEqualTheInterpreter) {
  Runner runner = testRunner();
  for (int seed = 0; seed < seedCount(24); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    TestGraph g(seed);
    const DType dtype = random.pick(
        std::vector{DType::Float32, DType::Float32, DType::UInt8, DType::Float16, DType::Int64});
    const Shape shape{1 + random.below(3), 2 + random.below(40), 1 + random.below(3),
                      8 + random.below(60)};
    NodeId x = g.input(shape, dtype);
    const int64_t step = 1 + random.below(3);
    x = g.op("slice", {x},
             {{"starts", {0, 0, 0, 1}},
              {"steps", {1, 1, 1, step}},
              {"shape", {shape[0], shape[1], shape[2], (shape[3] - 1) / step}}});
    if (dtype == DType::Float32 && random.chance(0.5))
      x = g.op("pad", {x, scalar(g, 7)},
               {{"before", {0, seed % 2, 1, 2}}, {"after", {0, 0, 0, 3}}});
    checkDraws<steps::Unroll>(g.returning(g.op("transpose", {x}, {{"order", channelsLast(4)}})),
                              targetOfSeed(seed), {}, seed, runner);
  }
}

TEST(Search, MeasuresEachHopefulFormInItsFirstRound) {
  const SearchSpace space(toProgram(denseLayer(128, 256, 256)), hostTarget());
  const CostModel model;
  std::set<int> levels;
  for (const Candidate& candidate : makeEvolutionarySearch(space, model, 0)->propose(6)) {
    for (const Step& step : candidate.trace.steps) {
      if (const auto* strassen = std::get_if<steps::Strassen>(&step))
        levels.insert(strassen->levels);
    }
  }
  EXPECT_EQ(levels, (std::set{1, 2}));
}

}  // namespace
}  // namespace hone::test
