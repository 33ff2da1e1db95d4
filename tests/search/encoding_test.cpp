// The buckets of a function store its weights alike, whatever their schedules.
#include "compiler/ops/encoding.h"

#include "compiler/driver/build.h"
#include "compiler/package/module.h"
#include "compiler/passes/grouping_options.h"
#include "compiler/passes/passes.h"
#include "search/space.h"
#include "tests/support/graphs.h"
#include "tests/support/kernel_checker.h"
#include "tuner/apply/recipe.h"

namespace hone::test {
namespace {

struct EncodedCase {
  std::string name;
  std::function<NodeId(TestGraph&, NodeId)> layer;
  Shape shape;  ///< Its extents of 0 vary.
  Interval range;
  std::string precision = "float32";
  std::string option;  ///< Empty for the default.
  std::string step;    ///< That each of its traces has.
};

void PrintTo(const EncodedCase& one, std::ostream* out) { *out << one.name; }

NodeId dense(TestGraph& graph, NodeId x) {
  return graph.op("relu", {graph.op("matmul", {x, graph.weights({256, 320})})});
}
NodeId window(TestGraph& graph, NodeId x) { return graph.op("relu", {graph.conv(x, 48, 3)}); }
NodeId strided(TestGraph& graph, NodeId x) { return graph.conv(x, 40, 5, 2); }
NodeId sound(TestGraph& graph, NodeId x) {
  const Attrs attrs{{"strides", {1}}, {"dilations", {3}}, {"pads", {9, 9}}, {"groups", {1}}};
  return graph.op("conv", {x, graph.weights({7, 32, 32})}, attrs);
}

IrModule modelOf(const EncodedCase& one, const std::optional<Shape>& fixed = {}) {
  IrModule model;
  Dims dims;
  for (const int64_t extent : fixed.value_or(one.shape)) {
    const Symbol symbol{count(model.ranges.dimensions), one.range};
    dims.push_back(extent == 0 ? Dim(symbol) : Dim(extent));
    if (extent == 0) model.ranges.dimensions.push_back({fmt::format("n{}", symbol.id), symbol});
  }
  TestGraph graph;
  model.graph =
      graph.returning(one.layer(graph, graph.addInput("x", TensorType::of(DType::Float32, dims))));
  return model;
}

class Encodings : public testing::TestWithParam<EncodedCase> {};

TEST_P(Encodings, AllSchedulesOfAllBucketsReadOneCopy) {
  const EncodedCase& one = GetParam();
  const PassContext context({"hone.precision=" + one.precision});
  PreparedModel model{hostTarget(2), context, prepare(modelOf(one), context)};
  SiteChoices choices;
  for (const Regrouping& place : regroupingsOf(model.module.graph)) {
    if (place.option == one.option) choices[place.site] = place.option;
  }
  ASSERT_EQ(choices.empty(), one.option.empty());
  model = withChoices(model, choices);

  uint64_t draws = 0;
  const auto build = [&](double exploration, const Instrumentation& only = {}) {
    const auto traceFor = [&](const Graph& bucket, const Target& target) {
      const SearchSpace space(bucket, target);
      Result<Candidate> sampled = space.sample(Sampler({}, ++draws, exploration));
      const Trace trace = sampled ? sampled->trace : space.defaultCandidate().trace;
      EXPECT_THAT(print(trace), testing::HasSubstr(one.step));
      return trace;
    };
    return buildModel(model, traceFor, {.instrumentation = only}).package;
  };
  const Point largest(model.module.ranges.dimensions.size(), one.range.highest);
  const size_t oneCopy = build(0, {{largest}})["mod.params"].read().size();
  Random random(1);
  for (int seed = 0; seed < seedCount(2); ++seed) {
    Package package = build(seed == 0 ? 0 : 0.5);
    EXPECT_LT(package["mod.params"].read().size(), oneCopy + oneCopy / 4);
    Module module(package);
    for (const int64_t extent : {one.range.lowest, one.range.lowest + 6, one.range.highest - 1}) {
      Shape shape = one.shape;
      std::ranges::replace(shape, 0, extent);
      const Tensor x = Tensor::random({DType::Float32, shape}, random);
      EXPECT_TRUE(isClose(module.run({x})[0], interpret(modelOf(one, shape).graph, {x})[0],
                          one.precision == "float32" ? 3e-4 : 3e-2));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Ranges, Encodings,
    testing::Values(
        EncodedCase{"dense", dense, {0, 256}, {1, 200}},
        EncodedCase{"strassen", dense, {0, 256}, {1, 200}, "float32", "strassen", "strassen "},
        EncodedCase{"bytes", dense, {0, 256}, {1, 200}, "int8"},
        EncodedCase{"widened", dense, {0, 256}, {1, 200}, "int8", "widened"},
        EncodedCase{"direct", window, {1, 0, 0, 32}, {1, 50}, "float32", "direct"},
        EncodedCase{
            "small_tiles", window, {1, 0, 0, 32}, {1, 50}, "float32", "winograd2", " 2 3 2 3"},
        EncodedCase{
            "large_tiles", window, {1, 0, 0, 32}, {4, 50}, "float32", "winograd6", " 6 3 6 3"},
        EncodedCase{"narrow_tiles", window, {1, 0, 0, 32}, {4, 50}, "int16"},
        EncodedCase{"strided", strided, {1, 0, 0, 16}, {3, 100}},
        EncodedCase{"sound", sound, {1, 0, 32}, {1, 3000}, "float32", "winograd4", "winograd "}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace hone::test
