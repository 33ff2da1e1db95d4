#include <numeric>

#include "compiler/schedule/lower.h"
#include "tests/support/kernel_checker.h"
#include "tests/support/operator_cases.h"
#include "tests/support/random_steps.h"
#include "tuner/measure/output_tiles.h"

namespace hone::test {
namespace {

class EveryOperator : public testing::TestWithParam<const OpDef*> {
 protected:
  static int seeds() { return seedCount(GetParam()->fusion == Fusion::Heavy ? 8 : 3); }

  Runner runner = testRunner();
};

TEST_P(EveryOperator, RandomStepsEqualTheInterpreter) {
  for (int seed = 0; seed < seeds(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Graph function = operatorCase(GetParam()->name, seed);
    const SearchSpace space(toProgram(function), hostTarget(2));
    const Trace trace = randomTrace(space.program(), random);
    ASSERT_EQ(*parseTrace(print(trace)), trace);
    expectInterpreterResult(function, space.target(), {*space.replay(trace)}, runner);
  }
}

TEST_P(EveryOperator, SampledSchedulesEqualTheInterpreter) {
  for (int seed = 100; seed < 100 + seeds(); ++seed) {
    SCOPED_TRACE(seed);
    const Graph function = operatorCase(GetParam()->name, seed);
    // Vectors wider or narrower than this machine's still run on it, so every geometry is covered.
    Target target = hostTarget(1 + seed % 2);
    target.lanes = 4 << seed % 3;
    target.registers = seed % 4 < 2 ? 16 : 32;
    const SearchSpace space(toProgram(function), target);
    Result<Candidate> preferred = space.sample(Sampler());
    ASSERT_TRUE(preferred) << preferred.reason() << print(function);
    std::vector<Candidate> candidates{*preferred};
    for (int draw = 0; draw < 2; ++draw) {
      Result<Candidate> sampled = space.sample(Sampler({}, 2 * seed + draw, 1));
      ASSERT_TRUE(sampled) << sampled.reason() << print(function);
      EXPECT_EQ(space.replay(*parseTrace(print(sampled->trace)))->codeHash(), sampled->codeHash());
      if (sampled->codeHash() != candidates.back().codeHash()) candidates.push_back(*sampled);
    }
    expectInterpreterResult(function, target, candidates, runner);
  }
}

TEST_P(EveryOperator, InCEqualsTheInterpreter) {
  for (int seed = 200; seed < 200 + seeds(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Graph function = operatorCase(GetParam()->name, seed);
    const SearchSpace space(toProgram(function),
                            parseTarget(seed % 3 == 0 ? "c -mcpu=cortex-m4" : "c -num-cores=2"));
    Result<Candidate> candidate = seed % 3 == 1 ? space.replay(randomTrace(space.program(), random))
                                                : space.sample(Sampler({}, seed, 0.3));
    expectInterpreterResult(function, parseTarget("c -num-cores=2"), {*candidate}, runner);
  }
}

TEST_P(EveryOperator, ChangedAttributesAreRefusedOrWork) {
  const Shape oddities{-1, 0, 1, 2, 3, 7, 100, INT32_MAX, INT64_MAX, INT64_MIN};
  for (int seed = 0; seed < seedCount(GetParam()->attributes.empty() ? 1 : 200); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Graph function = operatorCase(GetParam()->name, seed % 4);
    Node node = *std::ranges::find(function.nodes(), GetParam()->name, &Node::op);
    Graph changed;
    for (NodeId& input : node.inputs) input = changed.addInput("", function[input].type);
    const auto add = [&] { return addOp(changed, node.op, node.inputs, node.attrs); };
    if (node.attrs.empty()) {
      node.attrs["surplus"] = {1};
      EXPECT_THAT(errorOf(add), testing::HasSubstr("has no attribute 'surplus'"));
      continue;
    }
    Shape& values = std::next(node.attrs.begin(), random.below(count(node.attrs)))->second;
    if (random.chance(0.3)) values.resize(random.below(count(values) + 2));
    if (!values.empty()) values[random.below(count(values))] = random.pick(oddities);
    Result<NodeId> added = attempt(add);
    if (!added) continue;
    changed.addOutput("", *added);
    const Program program = toProgram(changed);
    constexpr double kMostWork = 1e5;
    // The interpreter stops at any read out of bounds.
    if (workOf(program) >= kMostWork) continue;
    EXPECT_NO_THROW(interpret(changed, randomInputs(changed)));
  }
}

TEST(LaneSums, OfByteProductsKeepEveryLane) {
  Runner runner = testRunner();
  for (const int64_t terms : {8, 12, 16, 32, 64}) {
    SCOPED_TRACE(terms);
    TestGraph g;
    const NodeId x = g.addInput("x", {DType::UInt8, {3, terms}});
    const NodeId w = g.addInput("w", {DType::Int8, {terms, 5}});
    const Graph function = g.returning(g.op("matmul", {x, w}));
    const SearchSpace space(toProgram(function), hostTarget(1));
    const Trace trace = *parseTrace("vectorize matmul 2 1");
    expectInterpreterResult(function, space.target(), {*space.replay(trace)}, runner);
  }
}

TEST(LongSums, EqualTheInterpreterUnderAnySchedule) {
  Runner runner = testRunner();
  for (int seed = 0; seed < seedCount(12); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    TestGraph g(seed);
    const NodeId x = g.input({1 + random.below(5), 3, 9001 + random.below(30000)});
    const Graph function = g.returning(
        seed % 3 == 0 ? g.op("matmul", {x, g.weights({g.shape(x)[2], 1 + random.below(20)})})
                      : g.op("reduce_sum", {g.op("abs", {x})}, {{"axes", {random.below(2), 2}}}));
    const SearchSpace space(toProgram(function), hostTarget(2));
    expectInterpreterResult(
        function, space.target(),
        {*space.sample(Sampler({}, seed, 1)), *space.replay(randomTrace(space.program(), random))},
        runner);
  }
}

TEST(NarrowWeights, EqualTheInterpreterUnderAnySchedule) {
  Runner runner = testRunner();
  for (int seed = 0; seed < seedCount(12); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    TestGraph g(seed);
    const DType stored = random.pick<DType>({DType::Float16, DType::Int8, DType::Int16});
    const int64_t channels = 1 + random.below(40);
    const int64_t filters = 1 + random.below(50);
    const NodeId x = g.input({1, 3 + random.below(9), 3 + random.below(9), channels});
    const bool isConv = seed % 2 == 1;
    const Shape shape = isConv ? Shape{3, 3, channels, filters} : Shape{channels, filters};
    const NodeId weights = g.addConstant(Tensor::random({stored, shape}, random));
    const Attrs window{
        {"strides", {1, 1}}, {"dilations", {1, 1}}, {"pads", {1, 1, 1, 1}}, {"groups", {1}}};
    const Graph function =
        g.returning(isConv ? g.op("conv", {x, weights}, window) : g.op("matmul", {x, weights}));
    const SearchSpace space(function, hostTarget(2));
    expectInterpreterResult(function, space.target(),
                            {space.defaultCandidate(), *space.sample(Sampler({}, seed, 1)),
                             *space.replay(randomTrace(space.program(), random))},
                            runner);
  }
}

INSTANTIATE_TEST_SUITE_P(Core, EveryOperator, testing::ValuesIn(allOps()),
                         [](const auto& op) { return std::string(op.param->name); });

TEST(Inlining, AChainOfRollsDoesNotMultiplyTheCode) {
  TestGraph g;
  NodeId x = g.input({1009});
  for (int64_t shift = 1; shift <= 40; ++shift) {
    const auto part = [&](int64_t start, int64_t size) {
      return g.op("slice", {x}, {{"starts", {start}}, {"steps", {1}}, {"shape", {size}}});
    };
    x = g.op("concat", {part(7 * shift, 1009 - 7 * shift), part(0, 7 * shift)}, {{"axis", {0}}});
  }
  const Graph function = g.returning(x);
  const SearchSpace space(toProgram(function), hostTarget());
  Runner runner = testRunner();
  expectInterpreterResult(function, space.target(), {*space.sample(Sampler())}, runner);
}

TEST(Winograd, BothTileSizesEqualTheDirectConvolution) {
  Runner runner = testRunner();
  TestGraph g;
  const Graph function = g.returning(g.op("relu", {g.conv(g.input({2, 13, 7, 17}), 37, 3)}));
  const SearchSpace space(toProgram(function), hostTarget(2));
  for (const int size : {2, 4}) {
    for (int seed = 0; seed < seedCount(4); ++seed) {
      const Candidate candidate = *space.sample(Sampler(
          {{"conv.vector_axis", 0}, {"conv.winograd", size}, {"conv.winograd0", size}}, seed, 1));
      EXPECT_EQ(candidate.trace.steps[0],
                Step(steps::Winograd{"conv", false, {{size, 3}, {size, 3}}}));
      expectInterpreterResult(function, space.target(), {candidate}, runner);
    }
  }
}

}  // namespace
}  // namespace hone::test
