#include "compiler/schedule/lower.h"
#include "tests/support/kernel_checker.h"
#include "tests/support/operator_cases.h"

namespace hone::test {
namespace {

using testing::HasSubstr;

Result<Kernel> lowerText(const Graph& function, const std::string& text) {
  return attempt([&] { return *lower(*replay(toProgram(function), *parseTrace(text))); });
}

TEST(Lowering, PeelsTheTailOfAVectorLoop) {
  TestGraph g;
  EXPECT_EQ(print(*lowerText(g.returning(g.op("relu", {g.input({19})})),
                             "split relu 0 8\nvectorize relu 0 1")),
            R"(input input#0: float32[19]
output relu#1: float32[19]
phase:
  for v0 < 2:
    vector v1 < 8:
      relu#1[v0*8 + v1] = max(input#0[v0*8 + v1], 0f)
  vector v2 < 3:
    relu#1[v2 + 16] = max(input#0[v2 + 16], 0f)
)");
}

TEST(Trace, AnIllegalStepSaysWhy) {
  const auto reason = [](const std::string& text) {
    return lowerText(denseLayer(5, 7, 100), text).reason();
  };
  EXPECT_THAT(reason("tile matmul 0"), HasSubstr("no such primitive"));
  EXPECT_THAT(reason("split conv 0 2"), HasSubstr("no stage 'conv'"));
  EXPECT_THAT(reason("split matmul 0"), HasSubstr("wrong number of arguments"));
  EXPECT_THAT(reason("split matmul 9 2"), HasSubstr("no loop over axis 9"));
  EXPECT_THAT(reason("parallel matmul 2 1"), HasSubstr("reduction loop cannot be parallel"));
  EXPECT_THAT(reason("inline matmul"), HasSubstr("cannot be inlined"));
  EXPECT_THAT(reason("split relu 0 2\nreorder relu 0 1 0 2 1 1"), HasSubstr("coarse to fine"));
  EXPECT_THAT(reason("compute_at matmul relu 0 1"), HasSubstr("add reads it from outside"));
  EXPECT_THAT(reason("vectorize relu 0 1"), HasSubstr("only the innermost loop"));
  EXPECT_THAT(reason("vectorize relu 1 1"), HasSubstr("100 lanes exceeds the limit"));
  EXPECT_THAT(reason("layout input 4 0 0"), HasSubstr("caller fixes the layout"));
  EXPECT_THAT(reason("winograd matmul 4"), HasSubstr("not a dense 3x3 convolution"));
}

Step randomStep(const Schedule& schedule, Random& random) {
  const Program& program = schedule.program;
  const std::vector<int> live = program.ancestors(program.output());
  const int id = random.pick(live);
  const Stage& stage = program[id];
  const int other = random.pick(live);
  const auto loopOf = [&](int of, bool innermost = false) {
    const std::vector<Loop>& loops = schedule.plans[of].loops;
    if (loops.empty()) return Shape{0, 1};
    const Loop& loop = innermost ? loops.back() : random.pick(loops);
    return Shape{loop.axis, loop.step};
  };
  std::vector<Loop> swapped = schedule.plans[id].loops;
  if (!swapped.empty())
    std::swap(swapped[random.below(count(swapped))], swapped[random.below(count(swapped))]);
  Shape order;
  for (const Loop& loop : swapped) order.insert(order.end(), {loop.axis, loop.step});
  const int64_t axis = random.below(stage.axisCount() + 1);
  const int64_t size = random.pick<int64_t>({2, 3, 4, 5, 8, 16});
  return random.pick<Step>({
      {"split", {stage.name}, {axis, size}},
      {"reorder", {stage.name}, order},
      {"parallel", {stage.name}, loopOf(id)},
      {"vectorize", {stage.name}, loopOf(id, true)},
      {"unroll", {stage.name}, loopOf(id)},
      {"peel", {stage.name}, loopOf(id)},
      {"compute_at", {stage.name, program[other].name}, loopOf(other)},
      {"compute_at", {stage.name, program[program.output()].name}, loopOf(program.output())},
      {"layout", {stage.name}, {size * random.below(2), axis, random.below(3)}},
      {"prefetch", {stage.name, program[other].name}, {64}},
      {"prefetch_tile", {stage.name}, {}},
      {"inline", {stage.name}, {}},
      {"fuse", {stage.name}, {axis}},
      {"cache_read", {stage.name}, {random.below(2), axis}},
      {"cache_write", {stage.name}, {}},
      {"rfactor", {stage.name}, {axis, size}},
      {"winograd", {stage.name}, {size}},
  });
}

/// Keeps whichever random steps lower, with no regard for what the search rules would do.
Trace randomTrace(const Program& program, Random& random) {
  constexpr int64_t kMostStatements = 150;
  Schedule schedule(program);
  Trace trace;
  for (int tries = 0; tries < 120; ++tries) {
    Schedule next = schedule;
    const Step step = randomStep(next, random);
    if (!applyStep(next, step) || next.program.size() > program.size() + 12) continue;
    Result<Kernel> kernel = lower(next);
    if (!kernel) continue;
    if (std::ranges::any_of(kernel->phases, [](const Block& phase) {
          return unrolledSize(phase) > kMostStatements;
        }))
      continue;
    schedule = std::move(next);
    trace.steps.push_back(step);
  }
  return trace;
}

class EveryOperator : public testing::TestWithParam<const OpDef*> {
 protected:
  static int seeds() { return seedCount(GetParam()->fusion == Fusion::Heavy ? 8 : 3); }

  Runner runner;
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
  Runner runner;
  expectInterpreterResult(function, space.target(), {*space.sample(Sampler())}, runner);
}

TEST(Prefetch, TheTilesOfOnePanelTogetherFetchTheNext) {
  const Kernel kernel = *lowerText(denseLayer(8, 64, 32), R"(
      split matmul 1 16
      split matmul 0 2
      reorder matmul 1 16 0 2 2 1 0 1 1 1
      unroll matmul 0 1
      vectorize matmul 1 1
      layout weight 16 0 0
      prefetch matmul weight 8)");
  // Four tiles of two rows, each with 64 steps of a quarter line, cover a panel of 64 by 16.
  EXPECT_THAT(
      print(kernel),
      testing::ContainsRegex(R"(prefetch weight#1\[v0\*1024 \+ v1\*256 \+ v[0-9]+\*4 \+ 1024\])"));
}

TEST(Winograd, BothTileSizesEqualTheDirectConvolution) {
  Runner runner;
  TestGraph g;
  const Graph function = g.returning(g.op("relu", {g.conv(g.input({2, 13, 7, 17}), 37, 3)}));
  const SearchSpace space(toProgram(function), hostTarget(2));
  for (const int size : {2, 4}) {
    for (int seed = 0; seed < seedCount(4); ++seed) {
      const Candidate candidate = *space.sample(Sampler({{"conv.winograd", size}}, seed, 1));
      EXPECT_EQ(candidate.trace.steps[0], (Step{"winograd", {"conv"}, {size}}));
      expectInterpreterResult(function, space.target(), {candidate}, runner);
    }
  }
}

}  // namespace
}  // namespace hone::test
