#include "compiler/passes/passes.h"

#include "compiler/codegen/build.h"
#include "tests/support/graphs.h"

namespace hone::test {
namespace {

using testing::ElementsAre;

/// The fused functions of `graph`, after checking that they compute what it does.
std::vector<std::string> kernelsOf(const Graph& graph,
                                   const std::vector<std::string>& settings = {}) {
  const Graph fused = prepare(graph, PassContext(settings));
  const std::vector<Tensor> inputs = randomInputs(graph);
  const std::vector<Tensor> want = interpret(graph, inputs);
  const std::vector<Tensor> got = interpret(fused, inputs);
  for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(isClose(got[i], want[i])) << print(fused);
  std::vector<std::string> names;
  for (const Node& node : fused.nodes()) {
    if (node.kind == Node::Kind::Call) names.push_back(describeFunction(*node.function));
  }
  return names;
}

NodeId channelsFirstConv(TestGraph& g, NodeId x, int64_t filters) {
  return transpose(g, g.conv(transpose(g, x, {0, 2, 3, 1}), filters, 3), {0, 3, 1, 2});
}

TEST(FuseOps, AHeavyOperatorTakesItsEpilogueThroughADiamond) {
  TestGraph g;
  const NodeId conv = g.conv(g.input({1, 5, 5, 3}), 4, 3);
  EXPECT_THAT(kernelsOf(g.returning(g.op("mul", {conv, g.op("sigmoid", {conv})}))),
              ElementsAre("conv+sigmoid+mul"));
}

TEST(FuseOps, AHeavyOperatorTakesNoProducerAndNoOtherHeavyOne) {
  TestGraph g;
  const NodeId x = g.op("relu", {g.input({1, 5, 5, 3})});
  const NodeId first = g.conv(x, 4, 3);
  EXPECT_THAT(kernelsOf(g.returning(g.op("add", {first, g.conv(x, 4, 1)}))),
              ElementsAre("relu", "conv", "conv+add"));
}

TEST(FuseOps, AReductionTakesProducersButNoEpilogue) {
  TestGraph g;
  const NodeId sum = g.op("reduce_sum", {g.op("exp", {g.input({3, 7})})}, {{"axes", {1}}});
  EXPECT_THAT(kernelsOf(g.returning(g.op("sqrt", {sum}))), ElementsAre("exp+reduce_sum", "sqrt"));
}

TEST(FuseOps, ABroadcastEdgeEndsAnEpilogue) {
  TestGraph g;
  const NodeId product = g.op("matmul", {g.input({1, 7}), g.weights({7, 5})});
  EXPECT_THAT(kernelsOf(g.returning(g.op("add", {product, g.input({3, 5})}))),
              ElementsAre("matmul", "add"));
}

TEST(FuseOps, AnOutputIsNeverFusedAway) {
  TestGraph g;
  const NodeId middle = g.op("exp", {g.input({7})});
  g.addOutput("middle", middle);
  g.addOutput("again", middle);
  EXPECT_THAT(kernelsOf(g.returning(g.op("relu", {middle}))), ElementsAre("exp", "relu", "copy"));
}

TEST(FuseOps, MaxDepthCapsTheOperatorsOfAFunction) {
  TestGraph g;
  NodeId x = g.input({7});
  for (int i = 0; i < 5; ++i) x = g.op("tanh", {x});
  EXPECT_THAT(kernelsOf(g.returning(x), {"relay.FuseOps.max_depth=2"}),
              ElementsAre("tanh+tanh", "tanh+tanh", "tanh"));
}

TEST(FuseOps, LinkParamsKeepsConstantsInTheBody) {
  const Graph layer = denseLayer(2, 3, 4);
  EXPECT_EQ(print(prepare(layer, PassContext())), R"(function @f0 {
  %0: float32[2,3] = input
  %1: float32[3,4] = parameter
  %2: float32[2,4] = matmul(%0, %1)
  %3: float32[4] = parameter
  %4: float32[2,4] = add(%2, %3)
  %5: float32[2,4] = relu(%4)
}
graph {
  %0: float32[2,3] = input 'x0'
  %1: float32[3,4] = constant
  %2: float32[4] = constant
  %3: float32[2,4] = @f0(%0, %1, %2)
  output 'y' [2,4] = %3
}
)");
  EXPECT_EQ(print(prepare(layer, PassContext({"relay.FuseOps.link_params=1"}))), R"(function @f0 {
  %0: float32[2,3] = input
  %1: float32[3,4] = linked constant
  %2: float32[2,4] = matmul(%0, %1)
  %3: float32[4] = linked constant
  %4: float32[2,4] = add(%2, %3)
  %5: float32[2,4] = relu(%4)
}
graph {
  %0: float32[2,3] = input 'x0'
  %1: float32[2,4] = @f0(%0)
  output 'y' [2,4] = %1
}
)");
}

TEST(Layout, TransposesCancelAroundAResidualBlock) {
  TestGraph g;
  const NodeId stem = g.op("relu", {channelsFirstConv(g, g.input({1, 3, 6, 5}), 4)});
  const NodeId sum = g.op("add", {channelsFirstConv(g, stem, 4), stem});
  const NodeId joined = g.op("concat", {sum, stem}, {{"axis", {1}}});
  const NodeId mean = g.op("reduce_mean", {joined}, {{"axes", {2, 3}}});
  EXPECT_THAT(kernelsOf(g.returning(mean)),
              ElementsAre("conv+relu", "conv+add", "concat", "reduce_mean"));
}

TEST(Layout, AttentionNeedsNoKernelForItsViews) {
  TestGraph g;
  const NodeId x = g.input({1, 5, 6});
  const auto heads = [&](const Shape& order) {
    const NodeId dense = g.op("add", {g.op("matmul", {x, g.weights({6, 6})}), g.weights({6})});
    return transpose(g, reshape(g, dense, {1, 5, 2, 3}), order);
  };
  const NodeId query = g.op("mul", {heads({0, 2, 1, 3}), scalar(g, 0.5)});
  const NodeId scores =
      g.op("softmax", {g.op("matmul", {query, heads({0, 2, 3, 1})})}, {{"axes", {3}}});
  const NodeId mixed = transpose(g, g.op("matmul", {scores, heads({0, 2, 1, 3})}), {0, 2, 1, 3});
  const NodeId out = g.op("matmul", {reshape(g, mixed, {1, 5, 6}), g.weights({6, 6})});
  EXPECT_THAT(
      kernelsOf(g.returning(g.op("add", {out, x}))),
      ElementsAre("matmul+add", "matmul+add", "matmul+add", "matmul>softmax>matmul", "matmul+add"));
}

TEST(Chains, OnlyALargePrivateTensorJoinsAPointwiseToADepthwiseConvolution) {
  const auto block = [](int64_t size, int64_t window, bool shared) {
    TestGraph g;
    const NodeId wide = g.op("relu", {g.conv(g.input({1, size, size, 2}), 64, window)});
    if (shared) g.addOutput("wide", wide);
    return g.returning(g.conv(wide, 64, 3, 2, 64));
  };
  EXPECT_THAT(kernelsOf(block(64, 1, false)), ElementsAre("conv>conv"));
  const auto apart = ElementsAre("conv+relu", "conv");
  EXPECT_THAT(kernelsOf(block(16, 1, false)), apart);
  EXPECT_THAT(kernelsOf(block(64, 3, false)), apart);
  EXPECT_THAT(kernelsOf(block(64, 1, true)), apart);
  EXPECT_THAT(kernelsOf(block(64, 1, false), {"relay.FuseOps.max_depth=3"}), apart);
}

TEST(Recognize, AGeluIsFoundInAnyOrderButOnlyWithItsOwnConstants) {
  const auto spelled = [](float divisor, bool halfFirst) {
    TestGraph g;
    const NodeId x = g.input({5, 7});
    const NodeId gate =
        g.op("add", {scalar(g, 1), g.op("erf", {g.op("div", {x, scalar(g, divisor)})})});
    const NodeId half = scalar(g, 0.5F);
    return g.returning(
        g.op("mul", {g.op("mul", {x, halfFirst ? half : gate}), halfFirst ? gate : half}));
  };
  EXPECT_THAT(kernelsOf(spelled(1.41421356F, true)), ElementsAre("gelu"));
  EXPECT_THAT(kernelsOf(spelled(1.41421356F, false)), ElementsAre("gelu"));
  EXPECT_THAT(kernelsOf(spelled(1.414F, false)), ElementsAre("div+erf+add+mul+mul"));
}

TEST(BatchNorm, FoldsIntoTheWeightsUnlessTheConvolutionIsShared) {
  for (const bool shared : {false, true}) {
    TestGraph g;
    const NodeId conv = channelsFirstConv(g, g.input({1, 3, 1, 1}), 4);
    std::vector<NodeId> operands{conv};
    for (int i = 0; i < 4; ++i) operands.push_back(g.weights({4, 1, 1}, 0.5));
    operands.push_back(scalar(g, 1e-3F));
    if (shared) g.addOutput("conv", conv);
    const std::vector<std::string> want =
        shared ? std::vector<std::string>{"conv", "mul+add"} : std::vector<std::string>{"conv+add"};
    EXPECT_EQ(kernelsOf(g.returning(g.op("batch_norm", operands))), want);
  }
}

TEST(Recognize, SpelledOutNormalizationsBecomeOneKernel) {
  const auto spelled = [](const Shape& secondAxes) {
    TestGraph g;
    const Attrs first{{"axes", {1}}};
    const Attrs second{{"axes", secondAxes}};
    const NodeId x = g.input({5, 7});
    const NodeId centred = g.op("sub", {x, g.op("reduce_mean", {x}, first)});
    const NodeId variance = g.op("reduce_mean", {g.op("mul", {centred, centred})}, second);
    const NodeId root = g.op("sqrt", {g.op("add", {variance, scalar(g, 0.1F)})});
    const NodeId y = g.op("mul", {g.op("div", {centred, root}), g.weights({7})});
    const NodeId exp = g.op("exp", {g.op("sub", {y, g.op("reduce_max", {y}, first)})});
    return g.returning(g.op("div", {exp, g.op("reduce_sum", {exp}, second)}));
  };
  EXPECT_THAT(kernelsOf(spelled({1})), ElementsAre("layer_norm+mul", "softmax"));
  EXPECT_THAT(kernelsOf(spelled({0})),
              testing::Each(testing::Not(testing::ContainsRegex("layer_norm|softmax"))));
}

TEST(Simplify, OnlyZerosBecomeAConvolutionsPadding) {
  for (const float fill : {0.0F, 1.0F}) {
    TestGraph g;
    const NodeId padded = g.op("pad", {g.input({1, 3, 5, 6}), scalar(g, fill)},
                               {{"before", {0, 0, 1, 2}}, {"after", {0, 0, 0, 1}}});
    const Graph graph = g.returning(channelsFirstConv(g, padded, 4));
    EXPECT_FALSE(kernelsOf(graph).empty());
    EXPECT_EQ(std::ranges::count(simplifyGraph(graph, PassContext()).nodes(), "pad", &Node::op),
              fill);
  }
}

TEST(FoldConstants, LeavesOnlyWhatDependsOnAnInput) {
  TestGraph g;
  const NodeId x = g.input({3, 3});
  const NodeId folded = g.op("exp", {g.op("matmul", {g.weights({3, 2}), g.weights({2, 3})})});
  EXPECT_THAT(kernelsOf(g.returning(g.op("sub", {x, folded}))), ElementsAre("sub"));
}

TEST(Prepare, KeepsTheResultOfRandomGraphs) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    TestGraph g(seed);
    std::vector<NodeId> values{g.input({3, 3, 3}), g.weights({3, 3, 3})};
    for (int i = 0; i < 12; ++i) {
      const NodeId a = random.pick(values);
      const NodeId b = random.pick(values);
      const Attrs axis{{"axes", {random.below(3)}}};
      const std::vector<std::function<NodeId()>> makers{
          [&] { return g.op("tanh", {a}); },
          [&] { return g.op("add", {a, b}); },
          [&] { return g.op("mul", {a, g.weights({3, 1})}); },
          [&] { return g.op("matmul", {a, b}); },
          [&] {
            const NodeId padded =
                g.op("pad", {a, scalar(g, 2)}, {{"before", {0, 1, 2}}, {"after", {1, 0, 0}}});
            const NodeId larger = g.op("stretch", {padded}, {{"factors", {2, 1, 1}}});
            return g.op("slice", {larger},
                        {{"starts", {3, 0, 4}}, {"steps", {2, 1, -2}}, {"shape", {3, 3, 3}}});
          },
          [&] {
            return g.op("gather", {a, g.input({3}, DType::Int32)}, {{"axis", {random.below(3)}}});
          },
          [&] { return g.op("softmax", {a}, axis); },
          [&] { return g.op("sub", {b, g.op("reduce_max", {a}, axis)}); },
          [&] {
            return g.op("transpose", {a}, {{"order", random.pick<Shape>({{1, 2, 0}, {0, 2, 1}})}});
          },
          [&] { return reshape(g, transpose(g, reshape(g, a, {9, 3}), {1, 0}), {3, 3, 3}); }};
      values.push_back(random.pick(makers)());
    }
    g.addOutput("other", random.pick(values));
    EXPECT_FALSE(kernelsOf(g.returning(values.back()),
                           {"relay.FuseOps.max_depth=" + std::to_string(1 + seed % 9)})
                     .empty());
  }
}

}  // namespace
}  // namespace hone::test
