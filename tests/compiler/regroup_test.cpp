#include "compiler/passes/regroup.h"

#include <set>

#include "compiler/passes/batch_slices.h"
#include "compiler/passes/passes.h"
#include "extract/tasks.h"
#include "tests/support/graphs.h"
#include "tests/support/kernel_checker.h"

namespace hone::test {
namespace {

using GroupingKind = Regrouping::Kind;

/// A channels-first network with a wide layer, a residual and a depthwise convolution.
Graph smallCnn() {
  TestGraph g;
  const NodeId x = g.op("transpose", {g.input({1, 3, 46, 47})}, {{"order", {0, 2, 3, 1}}});
  const NodeId stem = g.op("relu", {g.conv(x, 64, 3)});
  const NodeId mixed =
      g.op("add", {g.conv(g.op("sigmoid", {g.conv(stem, 64, 3, 1, 64)}), 64, 1), stem});
  return g.returning(g.op("transpose", {g.conv(mixed, 64, 3, 2, 64)}, {{"order", {0, 3, 1, 2}}}));
}

Graph smallTransformer() {
  TestGraph g;
  const NodeId x = g.input({2, 9, 24});
  const auto dense = [&](NodeId from, int64_t columns) {
    return g.op("add", {g.op("matmul", {from, g.weights({g.shape(from).back(), columns})}),
                        g.weights({columns})});
  };
  const NodeId query = dense(x, 24);
  const NodeId scores =
      g.op("matmul", {query, g.op("transpose", {dense(x, 24)}, {{"order", {0, 2, 1}}})});
  const NodeId weights = g.op("softmax", {scores}, {{"axes", {2}}});
  const NodeId attended = g.op("matmul", {weights, dense(x, 24)});
  return g.returning(dense(g.op("gelu", {dense(attended, 256)}), 24));
}

/// Its activations are large only as a batch.
Graph batchedCnn(int64_t batch) {
  TestGraph g;
  const NodeId wide = g.op("relu", {g.conv(g.input({batch, 64, 64, 2}), 128, 1)});
  const Attrs window{
      {"window", {1, 2}}, {"strides", {8, 8}}, {"dilations", {1, 1}}, {"pads", {0, 0, 0, 0}}};
  const NodeId pooled = g.op("max_pool", {wide}, window);
  g.addOutput("pooled", pooled);
  return g.returning(g.op("reduce_sum", {pooled}, {{"axes", {0}}}));
}

Regrouped regroupedBy(const Graph& fused, const Regrouping& option) {
  PassContext context;
  context.choices = {{option.site, option.option}};
  return regroup(fused, context);
}

void expectSameOutputs(const Graph& model, const Graph& other) {
  const std::vector<Tensor> inputs = randomInputs(model);
  const std::vector<Tensor> want = interpret(model, inputs);
  const std::vector<Tensor> got = interpret(other, inputs);
  ASSERT_EQ(got.size(), want.size());
  for (int i = 0; i < count(want); ++i) EXPECT_TRUE(isClose(got[i], want[i]));
}

/// The function with seeded weights for its parameters.
Graph withOperands(const Graph& function) {
  TestGraph g;
  for (Node node : function.nodes()) {
    if (node.kind == Node::Kind::Parameter) {
      g.weights(node.type.shape);
    } else {
      g.add(std::move(node));
    }
  }
  return g.returning(function.outputs()[0].node);
}

TEST(Regrouping, EveryOptionKeepsTheResultsAndItsKernelsAreRight) {
  Runner runner;
  std::set<GroupingKind> kinds;
  for (const Graph& model : {smallCnn(), smallTransformer()}) {
    const Graph fused = prepare(model, PassContext());
    std::set<std::string> known;
    for (const Task& task : tasksOf(fused)) known.insert(task.workload.key);
    for (const Regrouping& option : regroupingsOf(fused)) {
      SCOPED_TRACE(option.option);
      kinds.insert(option.kind);
      const Regrouped changed = regroupedBy(fused, option);
      EXPECT_NE(print(changed.graph), print(fused));
      EXPECT_EQ(count(changed.origins),
                std::ranges::count(changed.graph.nodes(), Node::Kind::Call, &Node::kind));
      expectSameOutputs(model, changed.graph);
      for (const Task& task : tasksOf(changed.graph)) {
        if (!known.insert(task.workload.key).second) continue;
        const Graph function = withOperands(*task.function);
        const SearchSpace space(toProgram(function), hostTarget(2));
        std::vector<Candidate> candidates{*space.sample(Sampler())};
        for (int seed = 0; seed < seedCount(1); ++seed)
          candidates.push_back(*space.sample(Sampler({}, known.size() + seed, 0.5)));
        expectInterpreterResult(function, space.target(), candidates, runner);
      }
    }
  }
  EXPECT_EQ(kinds,
            (std::set{GroupingKind::Join, GroupingKind::Chain, GroupingKind::Unchain,
                      GroupingKind::SplitEpilogue, GroupingKind::Block, GroupingKind::Merge}));
}

TEST(Regrouping, OpensACallThatHoldsAScalarShape) {
  TestGraph g;
  const NodeId gain = g.op("reshape", {g.op("exp", {g.input({1})})}, {{"shape", Shape()}});
  const NodeId product = g.op("matmul", {g.input({64, 32}), g.weights({32, 256})});
  const Graph model = g.returning(g.op("gelu", {g.op("mul", {product, gain})}));
  const Graph fused = prepare(model, PassContext());
  const std::vector<Regrouping> options = regroupingsOf(fused);
  ASSERT_FALSE(options.empty());
  EXPECT_THAT(print(*fused[options[0].calls[0]].function), testing::HasSubstr("shape=[]"));
  for (const Regrouping& option : options)
    expectSameOutputs(model, regroupedBy(fused, option).graph);
}

TEST(Regrouping, OptionsThatExcludeEachOtherOrLinkTheirConstantsKeepTheResults) {
  for (const Graph& model : {smallCnn(), smallTransformer()}) {
    for (const char* linking : {"relay.FuseOps.link_params=0", "relay.FuseOps.link_params=1"}) {
      PassContext context({linking});
      for (const Regrouping& option : regroupingsOf(prepare(model, context)))
        context.choices[option.site] = option.option;
      expectSameOutputs(model, prepare(model, context));
    }
  }
}

TEST(Regrouping, ALargeBatchGoesInSlicesThatShareTheirTasks) {
  const Graph model = batchedCnn(6);
  const Graph fused = prepare(model, PassContext());
  std::set<int64_t> sizes;
  for (const Regrouping& option : regroupingsOf(fused)) {
    if (option.kind != GroupingKind::Slice) continue;
    sizes.insert(option.size);
    const Graph sliced = regroupedBy(fused, option).graph;
    expectSameOutputs(model, sliced);
    const std::vector<Task> tasks = tasksOf(sliced);
    ASSERT_EQ(tasks.size(), 5);
    EXPECT_EQ(tasks[1].weight, 6 / option.size);
    EXPECT_EQ(tasks[1].workload.key,
              extractTasks(batchedCnn(option.size), PassContext())[0].workload.key);
  }
  EXPECT_EQ(sizes, (std::set<int64_t>{1, 2, 3}));
  EXPECT_EQ(preferredGrouping(fused).begin()->second, "sliced1");
  EXPECT_TRUE(preferredGrouping(prepare(batchedCnn(2), PassContext())).empty());
}

TEST(Regrouping, AFunctionThatMixesItemsTakesNoSlices) {
  const auto takes = [](const std::function<NodeId(TestGraph&, NodeId)>& apply) {
    TestGraph g;
    const NodeId x = g.input({4, 4, 4});
    return takesSlices(g.returning(apply(g, x)), 4);
  };
  const auto along = [&](const char* op, const Attrs& attrs) {
    return takes([&](TestGraph& g, NodeId x) { return g.op(op, {x}, attrs); });
  };
  EXPECT_TRUE(along("softmax", {{"axes", {1}}}));
  EXPECT_FALSE(along("softmax", {{"axes", {0}}}));
  EXPECT_TRUE(along("transpose", {{"order", {0, 2, 1}}}));
  EXPECT_FALSE(along("transpose", {{"order", {1, 0, 2}}}));
  EXPECT_TRUE(along("reshape", {{"shape", {16, 4}}}));
  EXPECT_FALSE(along("reshape", {{"shape", {2, 32}}}));
  EXPECT_FALSE(
      along("slice", {{"starts", {3, 0, 0}}, {"steps", {-1, 1, 1}}, {"shape", {4, 4, 4}}}));
  EXPECT_TRUE(takes([](TestGraph& g, NodeId x) { return g.op("add", {x, g.weights({4, 4})}); }));
  EXPECT_FALSE(
      takes([](TestGraph& g, NodeId x) { return g.op("add", {x, g.weights({4, 1, 1})}); }));
  EXPECT_FALSE(takes([](TestGraph& g, NodeId x) { return g.op("add", {x, g.input({4, 4})}); }));
  EXPECT_TRUE(takes([](TestGraph& g, NodeId x) { return g.op("matmul", {x, x}); }));
  EXPECT_FALSE(takes([](TestGraph& g, NodeId x) { return g.op("matmul", {x, g.input({4, 4})}); }));
  EXPECT_FALSE(
      takes([](TestGraph& g, NodeId x) { return g.op("concat", {x, x}, {{"axis", {0}}}); }));
  EXPECT_FALSE(takes([](TestGraph& g, NodeId x) {
    return g.op("gather", {x, g.input({4}, DType::Int64)}, {{"axis", {0}}});
  }));
}

}  // namespace
}  // namespace hone::test
