#include "tests/support/kernel_checker.h"

namespace hone::test {
namespace {

/// A product of bytes, or of bytes and 9-bit weights, in any of the shapes that pack differently.
Graph integerLayer(uint64_t seed) {
  Random random(seed);
  TestGraph g(seed);
  const DType dtype = seed % 2 == 0 ? DType::Int8 : DType::UInt8;
  const auto weights = [&](const Shape& shape) {
    const NodeId bytes = g.addConstant(Tensor::random({DType::Int8, shape}, random));
    if (random.chance(0.7)) return bytes;
    Shape wide = g[bytes].data.integers();
    for (int64_t& value : wide) value *= 2;
    return g.addConstant(Tensor::ofIntegers({DType::Int16, shape}, wide));
  };
  const auto depth = random.pick<int64_t>({1, 2, 3, 6, 16, 37, 37, 70});
  const auto columns = random.pick<int64_t>({1, 5, 16, 43});
  if (random.chance(0.3)) {
    const NodeId right =
        random.chance(0.5) ? weights({depth, columns}) : g.input({2, depth, columns}, DType::Int8);
    return g.returning(g.op("matmul", {g.input({2, 1 + random.below(40), depth}, dtype), right}));
  }
  const auto groups = random.pick<int64_t>({1, 1, 3, 11});
  const int64_t perGroup = groups == 11 ? 1 : depth;
  const Shape filter{1 + random.below(3), 1 + random.below(5), perGroup,
                     groups * (groups == 11 ? 1 : columns)};
  return g.returning(g.op(
      "conv",
      {g.input({1, 5, 13, groups * perGroup}, dtype), weights(filter), scalarOfType(g, dtype, 77)},
      {{"strides", {1, 1 + random.below(2)}},
       {"dilations", {1, 1 + random.below(2)}},
       {"pads", {1, random.below(2), 0, random.below(3)}},
       {"groups", {groups}}}));
}

// The rules see the features of each processor. The code is generated for this one, which does with
// plain arithmetic what it has no instruction for.
TEST(DotProducts, EveryFormEqualsTheInterpreter) {
  const std::vector<std::string> processors{
      "-mtriple=x86_64-linux-gnu -mcpu=znver3", "-mtriple=x86_64-linux-gnu -mcpu=cascadelake",
      "-mtriple=x86_64-linux-gnu -mcpu=sapphirerapids -mattr=+amx-int8",
      "-mtriple=aarch64-linux-gnu -mcpu=neoverse-n1",
      "-mtriple=aarch64-linux-gnu -mcpu=neoverse-v2"};
  std::vector<DotForm> forms;
  Runner runner = testRunner();
  for (int seed = 0; seed < seedCount(60); ++seed) {
    SCOPED_TRACE(seed);
    const Graph function = integerLayer(seed);
    const SearchSpace space(toProgram(function),
                            parseTarget("llvm -num-cores=2 " + processors[seed % 5]));
    const std::vector<Candidate> candidates{*space.sample(Sampler()),
                                            *space.sample(Sampler({}, seed, 1))};
    for (const Candidate& candidate : candidates) {
      for (const Step& step : candidate.trace.steps) {
        const auto* dot = std::get_if<steps::Dot>(&step);
        if (dot != nullptr && !contains(forms, dot->form)) forms.push_back(dot->form);
      }
    }
    expectInterpreterResult(function, hostTarget(2), candidates, runner);
    if (seed % 4 == 0) expectInterpreterResult(function, parseTarget("c"), {candidates[0]}, runner);
  }
  EXPECT_EQ(forms.size(), 9);
}

}  // namespace
}  // namespace hone::test
