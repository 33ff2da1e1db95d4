#include "compiler/ops/op.h"
#include "tests/support/kernel_checker.h"

namespace hone::test {
namespace {

Graph attention(int64_t heads, int64_t length, int64_t depth, bool throughReshapes) {
  TestGraph g;
  const auto keep = [&](NodeId value) { return g.op("keep", {value}); };
  const auto operand = [&](const Shape& order) {
    return transpose(g, g.input({length, heads, depth}), order);
  };
  NodeId scores = g.op("matmul", {operand({1, 0, 2}), operand({1, 2, 0})});
  scores = keep(g.op("add", {scores, g.input({length})}));
  if (throughReshapes) scores = reshape(g, scores, {heads * length, length});
  const NodeId weights = keep(g.op("softmax", {scores}, {{"axes", {throughReshapes ? 1 : 2}}}));
  return g.returning(
      g.op("matmul", {reshape(g, weights, {heads, length, length}), operand({1, 0, 2})}));
}

Graph separable(int64_t size, int64_t channels, int64_t window, int64_t stride, int64_t batch = 1) {
  TestGraph g;
  const NodeId wide = g.op("sigmoid", {g.conv(g.input({batch, size, size, 9}), channels, 1)});
  return g.returning(g.conv(g.op("keep", {wide}), channels, window, stride, channels));
}

TEST(Chain, SampledSchedulesEqualTheInterpreter) {
  Runner runner = testRunner();
  for (int seed = 0; seed < seedCount(16); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto size = [&] { return random.pick<int64_t>({1, 7, 16, 37}); };
    const auto few = [&] { return random.pick<int64_t>({1, 2, 3}); };
    const Graph function = seed % 2 == 0 ? attention(few(), size(), size(), random.chance(0.3))
                                         : separable(size(), 1 + size(), 2 * few() - 1, few());
    Target target = hostTarget(1 + seed / 2 % 2);
    target.lanes = 4 << seed % 3;
    const SearchSpace space(toProgram(function), target);
    for (const double exploration : {0.0, 0.3, 1.0}) {
      Result<Candidate> sampled = space.sample(Sampler({}, seed, exploration));
      ASSERT_TRUE(sampled) << sampled.reason() << print(function);
      EXPECT_EQ(space.replay(*parseTrace(print(sampled->trace)))->codeHash(), sampled->codeHash());
      expectInterpreterResult(function, target, {*sampled}, runner);
    }
  }
}

TEST(Chain, ByDefaultTheKeptTensorsStayWithinTheSecondLevelCache) {
  for (const int cores : {1, 2}) {
    Target target = hostTarget(cores);
    target.l2Bytes = int64_t{512} << 10;
    for (const Graph& function : {attention(4, 1024, 32, false), separable(56, 144, 3, 2)}) {
      const Kernel kernel = SearchSpace(toProgram(function), target).defaultCandidate().kernel;
      int kept = 0;
      for (const Buffer& buffer : kernel.buffers) {
        if (!buffer.name.starts_with("keep") && buffer.name != "exp") continue;
        ++kept;
        EXPECT_NE(buffer.storage, Buffer::Storage::Shared) << print(kernel);
        EXPECT_LE(buffer.elements * 4, target.l2Bytes) << print(kernel);
      }
      EXPECT_GT(kept, 0);
    }
  }
}

TEST(Chain, ByDefaultABatchTakesNoMoreArithmeticForEachImage) {
  Target target = hostTarget();
  target.l2Bytes = int64_t{512} << 10;
  for (const int64_t size : {7, 14, 28}) {
    const auto flopsOf = [&](int64_t batch) {
      const SearchSpace space(toProgram(separable(size, 64, 3, 2, batch)), target);
      return space.defaultCandidate().features.demand.flops / static_cast<double>(batch);
    };
    EXPECT_LE(flopsOf(32), 1.3 * flopsOf(1)) << size;
  }
}

}  // namespace
}  // namespace hone::test
