#include <cmath>

#include "compiler/loops/interpreter.h"
#include "compiler/ops/op.h"
#include "compiler/passes/arithmetic.h"
#include "compiler/passes/passes.h"
#include "compiler/support/relative_error.h"
#include "tests/support/kernel_checker.h"

namespace hone::test {
namespace {

Graph anyConvolution(uint64_t seed) {
  Random random(seed);
  TestGraph g(seed);
  const int64_t groups = random.pick<int64_t>({1, 1, 1, 2});
  const int64_t channels = groups > 1 ? 16 : random.pick<int64_t>({3, 5, 17, 32});
  const int64_t window = channels < 8 ? random.pick<int64_t>({3, 5}) : random.pick<int64_t>({1, 3});
  const int64_t dilation = random.pick<int64_t>({1, 1, 2});
  const NodeId x = g.op("relu", {g.input({1 + random.below(2), 9, 11, channels})});
  const NodeId weights =
      g.weights({window, window, channels / groups, groups * random.pick<int64_t>({3, 16, 20})});
  return g.returning(g.op("conv", {x, weights},
                          {{"strides", {1 + random.below(2), 1 + random.below(2)}},
                           {"dilations", {dilation, dilation}},
                           {"pads", {random.below(3), random.below(3), 1, random.below(2)}},
                           {"groups", {groups}}}));
}

Graph winogradConvolution(uint64_t seed) {
  Random random(seed);
  TestGraph g(seed);
  const NodeId x = g.input({1, 9 + random.below(4), 10, random.pick<int64_t>({5, 16, 19})});
  return g.returning(g.op("gelu", {g.conv(x, random.pick<int64_t>({7, 32}), 3)}));
}

Graph soundConvolution(uint64_t seed) {
  Random random(seed);
  TestGraph g(seed);
  const int64_t window = 3 + static_cast<int64_t>(seed * 2 % 13);
  const int64_t dilation = random.pick<int64_t>({1, 3, 5});
  const int64_t channels = random.pick<int64_t>({6, 16, 19});
  const NodeId x = g.input({1 + random.below(2), 30 + random.below(20), channels});
  const int64_t pad = window / 2 * dilation;
  const Attrs attrs{
      {"strides", {1}}, {"dilations", {dilation}}, {"pads", {pad, pad}}, {"groups", {1}}};
  return g.returning(g.op("tanh", {g.op("conv", {x, g.weights({window, channels, 24})}, attrs)}));
}

Graph anyProduct(uint64_t seed) {
  Random random(seed);
  TestGraph g(seed);
  const int64_t depth = random.pick<int64_t>({9, 64, 67, 136});
  const Shape right{depth, random.pick<int64_t>({1, 13, 48})};
  const NodeId left = g.input({2, random.pick<int64_t>({1, 7, 20}), depth});
  const NodeId product = g.op("matmul", {left, seed % 2 == 0 ? g.weights(right) : g.input(right)});
  return g.returning(g.op(seed % 3 == 0 ? "sigmoid" : "tanh", {product}));
}

Graph anyAttention(uint64_t seed) {
  Random random(seed);
  TestGraph g(seed);
  const int64_t keys = random.pick<int64_t>({11, 70});
  const NodeId turned = transpose(g, g.input({2, keys, 12}), {0, 2, 1});
  const NodeId scores =
      g.op("div", {g.op("matmul", {g.input({2, 13, 12}), turned}), scalar(g, 0.7F)});
  return g.returning(
      g.op("matmul", {g.op("softmax", {scores}, {{"axes", {2}}}), g.input({2, keys, 18})}));
}

/// The call of a model that has the most options, with random inputs and its own weights.
struct LayerCase {
  explicit LayerCase(const Graph& model) {
    const Graph fused = prepare(model, PassContext());
    const Layer layer =
        std::ranges::max(layersOf(fused), {}, [](const Layer& one) { return one.options.size(); });
    options = layer.options;
    Random random(1);
    const bool isRectified = std::ranges::count(model.nodes(), "relu", &Node::op) > 0;
    for (const NodeId input : fused[layer.call].inputs) {
      const Node& node = fused[input];
      operands.push_back(
          node.isConstant() ? node.data : Tensor::random(node.type, random, isRectified ? 0 : -1));
    }
  }

  Tensor resultOf(const std::string& name) const {
    const auto option = std::ranges::find(options, name, &ArithmeticOption::name);
    require(option != options.end(), "there is no option {}", name);
    return interpret(toProgram(*option->function), operands);
  }
  double errorOf(const std::string& name) const {
    return relativeError(resultOf(name), resultOf("float32"));
  }

  std::vector<ArithmeticOption> options;
  std::vector<Tensor> operands;
};

/// Several times the rounding of one operand.
double expectedErrorOf(const std::string& option) {
  if (option.ends_with("split3")) return 4e-4;
  if (option.starts_with("int8")) return 4e-2;
  if (option.starts_with("float16")) return option.ends_with("winograd4") ? 2e-2 : 3e-3;
  return option.starts_with("bfloat16") ? 2e-2 : 1e-3;
}

Graph fourBitProduct(uint64_t seed) {
  Random random(seed);
  TestGraph g(seed);
  const int64_t columns = random.pick<int64_t>({7, 48});
  const NodeId x = g.input({random.pick<int64_t>({2, 21, 40}), 96});
  const NodeId words = g.addConstant(Tensor::random({DType::UInt32, {12, columns}}, random));
  const NodeId product =
      g.op("block_matmul", {x, words, g.weights({3, columns}), scalarOfType(g, DType::UInt8, 8)},
           {{"bits", {4}}});
  return g.returning(g.op("tanh", {product}));
}

struct LayerFamily {
  const char* name;
  Graph (*make)(uint64_t seed);
};

class NarrowLayers : public testing::TestWithParam<LayerFamily> {
 protected:
  Runner runner = testRunner();
};

TEST_P(NarrowLayers, EveryOptionIsNearFloat32ButNotEqual) {
  for (int seed = 0; seed < seedCount(8); ++seed) {
    const LayerCase layer(GetParam().make(seed));
    const Tensor exact = interpret(toProgram(*layer.options[0].function), layer.operands);
    ASSERT_GE(layer.options.size(), 4U);
    for (const ArithmeticOption& option : std::span(layer.options).subspan(1)) {
      const double error =
          relativeError(interpret(toProgram(*option.function), layer.operands), exact);
      EXPECT_GT(error, 0) << print(*option.function);
      EXPECT_LT(error, expectedErrorOf(option.name)) << print(*option.function);
    }
  }
}

TEST_P(NarrowLayers, SampledSchedulesEqualTheInterpreter) {
  for (int seed = 0; seed < seedCount(6); ++seed) {
    const LayerCase layer(GetParam().make(seed));
    Target target = seed == 5 ? parseTarget("c -num-cores=1") : hostTarget(1 + seed % 2);
    if (!target.isC()) target.lanes = 4 << seed % 3;
    for (int number = 1 + seed % 2; number < count(layer.options); number += 2) {
      const ArithmeticOption& option = layer.options[number];
      const SearchSpace space(toProgram(*option.function), target);
      const Tensor want = interpret(space.program(), layer.operands);
      Result<Candidate> sampled = space.sample(Sampler({}, seed, seed % 3 / 2.0));
      ASSERT_TRUE(sampled) << sampled.reason() << print(*option.function);
      // Where its instruction runs, float16 rounds its sums too.
      const bool isRougher =
          target.isC() || (option.format == NarrowFormat::Float16 && target.has("fullfp16"));
      // An operand at the edge of a step may round the other way, which a few results then show.
      EXPECT_LT(relativeError(runCandidate(*sampled, target, layer.operands, runner), want),
                expectedErrorOf(option.name) / (isRougher ? 2 : 20))
          << print(*option.function) << print(sampled->trace);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Arithmetic, NarrowLayers,
                         testing::Values(LayerFamily{"convolution", anyConvolution},
                                         LayerFamily{"winograd", winogradConvolution},
                                         LayerFamily{"sound", soundConvolution},
                                         LayerFamily{"product", anyProduct},
                                         LayerFamily{"blocks", fourBitProduct},
                                         LayerFamily{"attention", anyAttention}),
                         [](const auto& family) { return std::string(family.param.name); });

TEST(NarrowProducts, MixingHalvesTheErrorThatAnOutlierChannelCauses) {
  LayerCase layer([] {
    TestGraph g;
    return g.returning(g.op("matmul", {g.input({16, 128}), g.weights({128, 32})}));
  }());
  constexpr int kOutlier = 37;
  for (int row = 0; row < 16; ++row) layer.operands[0].data<float>()[row * 128 + kOutlier] = 50;
  std::fill_n(layer.operands[1].data<float>() + kOutlier * 32, 32, 0.01F);
  EXPECT_LT(layer.errorOf("int8-mixed"), layer.errorOf("int8") / 2);
}

TEST(NarrowProducts, WideSharesHalveTheErrorOfASoftmaxWithOnePeak) {
  constexpr int kKeys = 200;
  LayerCase layer([] {
    TestGraph g;
    const NodeId queries = g.input({2, 32, 16});
    const NodeId scores = g.op("matmul", {queries, g.input({2, 16, kKeys})});
    const NodeId shares = g.op("softmax", {scores}, {{"axes", {2}}});
    return g.returning(g.op("matmul", {shares, g.input({2, kKeys, 24})}));
  }());
  // The first key takes so much attention that each other share is below one step of a byte.
  for (Tensor& operand : layer.operands) {
    const int64_t rows = operand.type().shape[1];
    for (int64_t i = 0; i < operand.type().elements(); ++i) {
      float& value = operand.data<float>()[i];
      if (rows == 32) value = 0.5F + value / 8;
      if (rows == 16) value = i % kKeys == 0 ? 0.9F : value / 8;
      if (rows == kKeys) value = std::abs(value);
    }
  }
  EXPECT_LT(layer.errorOf("int8-scores"), layer.errorOf("int8") / 2);
}

void expectToRunWithout(const std::string& instruction, const std::string& format,
                        const std::string& processor) {
  TestGraph g;
  const LayerCase layer(g.returning(g.op("matmul", {g.input({7, 70}), g.weights({70, 21})})));
  const auto option = std::ranges::find(layer.options, format, &ArithmeticOption::name);
  const SearchSpace space(toProgram(*option->function), parseTarget(processor));
  const Candidate candidate = space.defaultCandidate();
  ASSERT_THAT(print(candidate.kernel), testing::HasSubstr(instruction));
  Runner runner;
  for (const Target& target :
       {parseTarget("llvm -mcpu=" + std::string(hostTarget().isX86() ? "x86-64" : "generic")),
        parseTarget("c")}) {
    EXPECT_TRUE(isClose(runCandidate(candidate, target, layer.operands, runner),
                        interpret(space.program(), layer.operands), 1e-3));
  }
}

TEST(NarrowProducts, WordsOfFloatsRunWithoutTheirInstructionToo) {
  const std::string arm = "llvm -mtriple=aarch64-linux-gnu -mcpu=neoverse-v2";
  const std::string x86 = "llvm -mtriple=x86_64-linux-gnu -mcpu=sapphirerapids";
  expectToRunWithout("dot_bfloats", "bfloat16", x86);
  expectToRunWithout("tdpbf16ps", "bfloat16", x86 + " -mattr=+amx-bf16");
  expectToRunWithout("bfmmla", "bfloat16", arm);
  expectToRunWithout("fmla", "float16", arm);
}

TEST(NarrowProducts, AWordOfBfloatsTakesNoInfinityFromBeyondItsWindow) {
  TestGraph g;
  const Attrs attrs{{"strides", {2}}, {"dilations", {1}}, {"pads", {0, 0}}, {"groups", {1}}};
  LayerCase layer(g.returning(g.op("conv", {g.input({1, 40, 1}), g.weights({9, 1, 16})}, attrs)));
  layer.operands[0].data<float>()[9] = INFINITY;
  const auto option = std::ranges::find(layer.options, "bfloat16", &ArithmeticOption::name);
  const SearchSpace space(toProgram(*option->function),
                          parseTarget("llvm -mtriple=x86_64-linux-gnu -mcpu=znver4"));
  const Tensor result = interpret(space.defaultCandidate().schedule.program, layer.operands);
  EXPECT_TRUE(std::isfinite(result.real(0)));
  EXPECT_TRUE(std::isinf(result.real(16)));
}

TEST(ApproximateFunctions, StayWithinTheirBoundAndKeepTheirLimits) {
  const std::map<std::string, double (*)(double)> functions{
      {"exp", ::exp}, {"erf", ::erf}, {"tanh", ::tanh}};
  std::vector<float> points{-INFINITY, -1e30F, 1e30F, INFINITY, NAN};
  for (int i = -8000; i <= 8000; ++i)
    points.push_back(static_cast<float>(i) / (i % 2 == 0 ? 100 : 1000));
  const Tensor x = Tensor::ofFloats({count(points)}, points);
  Runner runner = testRunner();
  for (const auto& [name, exact] : functions) {
    TestGraph g;
    const SearchSpace space(
        toProgram(g.returning(g.op(name, {g.input({count(points)})}, {{"rough", {1}}}))),
        hostTarget());
    const Tensor got = runCandidate(space.defaultCandidate(), space.target(), {x}, runner);
    for (int i = 0; i < count(points); ++i) {
      const double want = exact(points[i]);
      if (i < 5) {
        EXPECT_THAT(got.real(i), testing::NanSensitiveDoubleEq(want)) << name << points[i];
      } else {
        ASSERT_NEAR(got.real(i), want, 2e-4 * (name == "exp" ? want : 1)) << name << points[i];
      }
    }
  }
}

}  // namespace
}  // namespace hone::test
