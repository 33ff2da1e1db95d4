#include "compiler/passes/passes.h"

#include "compiler/ops/function_name.h"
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
