// Whole packages with run-time extents, against the same models with fixed ones.
#include "compiler/driver/build.h"
#include "compiler/frontend/ir_text.h"
#include "compiler/ops/op.h"
#include "compiler/ops/shape_buckets.h"
#include "compiler/package/module.h"
#include "compiler/passes/arithmetic.h"
#include "compiler/passes/grouping_options.h"
#include "compiler/passes/passes.h"
#include "compiler/support/files.h"
#include "extract/tasks.h"
#include "search/space.h"
#include "tests/support/fenced_buffer.h"
#include "tests/support/graphs.h"
#include "tests/support/kernel_checker.h"
#include "tests/support/random_steps.h"
#include "tests/support/sequence_models.h"
#include "tuner/apply/recipe.h"

namespace hone::test {
namespace {

struct RangedCase {
  explicit RangedCase(uint64_t seed) : seed(seed), random(seed) {
    const std::vector<std::vector<Interval>> choices{{{1, 1}, {0, 3}, {1, 5}},
                                                     {{0, 40}, {1, 70}, {12, 300}, {0, 1}},
                                                     {{0, 33}, {1, 130}, {7, 7}}};
    int id = 0;
    for (const std::vector<Interval>& options : choices) {
      ranges.push_back(random.pick(options));
      extents.emplace_back(Symbol{id, ranges.back()});
      id += extents.back().varies() ? 1 : 0;
    }
  }

  IrModule at(const Dims& dims) const {
    return randomSequenceModel(seed, dims[0], dims[1], dims[2]);
  }

  /// Each extent is one of its bounds, 0, 1, or any.
  Shape drawRun() {
    Shape run;
    for (const auto [lowest, highest] : ranges) {
      const auto any = [&] {
        return lowest + static_cast<int64_t>(random.next() % (highest - lowest + 1));
      };
      run.push_back(
          std::clamp(random.pick<int64_t>({0, 1, highest, any(), any(), any()}), lowest, highest));
    }
    return run;
  }

  uint64_t seed;
  Random random;
  std::vector<Interval> ranges;
  Dims extents;
};

/// With `exploration`, the schedules are random ones of the space.
Module packageOf(const IrModule& model, const Target& target, const PassContext& context,
                 double exploration, Random* addsSteps = nullptr) {
  uint64_t draws = 0;
  const auto traceFor = [&](const Graph& bucket, const Target&) {
    const SearchSpace space(bucket, target);
    Result<Candidate> sampled = space.sample(Sampler({}, ++draws, exploration));
    if (exploration == 0) {
      EXPECT_EQ(sampled.reason(), "") << canonicalText(bucket, TextDetail::Scalars);
    }
    const Trace trace = sampled ? sampled->trace : space.defaultCandidate().trace;
    if (addsSteps == nullptr) return trace;
    return randomTrace(toProgram(withUnitsFixed(bucket)), *addsSteps,
                       addsSteps->chance(0.5) ? trace : Trace());
  };
  BuiltPackage built = buildModel({target, context, prepare(model, context)}, traceFor, {});
  return Module(built.package);
}

Tensor runFenced(Module& package, const std::vector<Tensor>& inputs, bool isAtEnd) {
  const std::vector<Shape> shapes = shapesOf(inputs);
  const TensorType type{DType::Float32, package.outputShapes(shapes).at(0)};
  const FencedBuffer output(Tensor::ofReals(type, std::vector(type.elements(), 1e30)), isAtEnd);
  const FencedBuffer x(inputs[0], isAtEnd);
  const FencedBuffer other(inputs.back(), isAtEnd);
  package.run(shapes, std::array{x.data(), other.data()}.data(), std::array{output.data()}.data());
  return output.tensor();
}

struct Trials {
  std::string target;
  double exploration = 0;
  std::string precision = "float32";
  int seeds = 6;
  bool addsRandomSteps = false;
};

void expectSameAsFixed(const Trials& trials, uint64_t firstSeed) {
  constexpr int kRuns = 12;
  const Target target = parseTarget(trials.target);
  const PassContext context({"hone.precision=" + trials.precision});
  const double tolerance = trials.precision == "float32" ? 3e-4 : 2e-2;
  int compared = 0;
  for (uint64_t seed = firstSeed; seed < firstSeed + seedCount(trials.seeds); ++seed) {
    RangedCase one(seed);
    // A window can be too long for a range of 0..1.
    Result<IrModule> model = attempt([&] { return one.at(one.extents); });
    if (!model) continue;
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, print(*model, Metadata::Omitted)));
    Module package = packageOf(*model, target, context, trials.exploration,
                               trials.addsRandomSteps ? &one.random : nullptr);
    for (int run = 0; run < kRuns; ++run) {
      const Shape extents = one.drawRun();
      SCOPED_TRACE(print(extents));
      Result<IrModule> fixed = attempt([&] { return one.at(extents); });
      std::vector<Tensor> inputs;
      for (int i = 0; i < 2; ++i) {
        const int64_t channels = package.manifest().inputs[i].type.shape[2];
        inputs.push_back(
            Tensor::random({DType::Float32, {extents[0], extents[1 + i], channels}}, one.random));
      }
      Result<Tensor> got = attempt([&] { return runFenced(package, inputs, run % 2 == 0); });
      ASSERT_EQ(static_cast<bool>(got), static_cast<bool>(fixed)) << got.reason() << fixed.reason();
      if (!fixed) continue;
      ++compared;
      ASSERT_TRUE(isClose(*got, interpret(fixed->graph, inputs)[0], tolerance));
      if (run > 0) continue;
      ASSERT_TRUE(isClose(*got, packageOf(*fixed, target, context, 0).run(inputs)[0], tolerance));
    }
  }
  EXPECT_GT(compared, seedCount(trials.seeds));
}

TEST(Ranges, DefaultSchedulesEqualTheFixedBuild) { expectSameAsFixed({"llvm -num-cores=1"}, 1000); }
TEST(Ranges, SampledSchedulesEqualTheFixedBuild) {
  expectSameAsFixed({"llvm -num-cores=1", 0.5}, 2000);
}
TEST(Ranges, SampledThreadsEqualTheFixedBuild) {
  expectSameAsFixed({"llvm -num-cores=2", 0.3}, 3000);
}
TEST(Ranges, SampledNarrowProductsEqualTheFixedBuild) {
  expectSameAsFixed({"llvm -num-cores=1", 0.2, "int16", 4}, 4000);
}
TEST(Ranges, RandomStepsEqualTheFixedBuild) {
  expectSameAsFixed({"llvm -num-cores=2", 0.2, "float32", 3, true}, 6053);
}
TEST(Ranges, SampledCEqualsTheFixedBuild) {
  expectSameAsFixed({"c -num-cores=2", 0.2, "float32", 2}, 5000);
}

TEST(Ranges, AttentionToNoKeysGivesZeros) {
  expectSameAsFixed({"llvm -num-cores=1", 0.5, "float32", 1}, 2009);
}

std::vector<IrModule> rangedModels(int seeds) {
  std::vector<IrModule> models;
  for (int seed = 0; seed < seedCount(seeds); ++seed) {
    const RangedCase one(seed);
    Result<IrModule> model = attempt([&] { return one.at(one.extents); });
    if (model) models.push_back(std::move(*model));
  }
  return models;
}

TEST(Ranges, TheRulesScheduleEveryBucketForOtherCpus) {
  int buckets = 0;
  for (const IrModule& model : rangedModels(6)) {
    for (const Task& task : tasksOf(prepare(model, PassContext()).graph)) {
      for (const char* target : {"llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v2 -num-cores=1",
                                 "llvm -mtriple=x86_64-linux-gnu -mcpu=znver4 -num-cores=1",
                                 "llvm -mtriple=x86_64-linux-gnu -mcpu=skylake-avx512 -num-cores=2",
                                 "llvm -mtriple=aarch64-linux-gnu -num-cores=4"}) {
        EXPECT_EQ(SearchSpace(*task.function, parseTarget(target)).sample(Sampler()).reason(), "")
            << target << task.workload.text;
      }
      ++buckets;
    }
  }
  EXPECT_GT(buckets, 20);
}

/// Self-attention with several heads, whose reshapes are not plain, and a dense layer.
IrModule attentionOf(const Dim& batch, const Dim& length) {
  TestGraph graph;
  const NodeId x = graph.addInput("x", TensorType::of(DType::Float32, {batch, length, 64}));
  graph.addInput("unused", TensorType::of(DType::Float32, {batch, 1, 1}));
  const auto dense = [&](NodeId from) {
    return graph.op("add",
                    {graph.op("matmul", {from, graph.weights({64, 64})}), graph.weights({64})});
  };
  const auto heads = [&](const Shape& order) {
    return graph.op("transpose", {reshape(graph, dense(x), {batch, length, 2, 32})},
                    {{"order", order}});
  };
  const NodeId query = heads({0, 2, 1, 3});
  const NodeId scores = graph.op("matmul", {query, heads({0, 2, 3, 1})});
  const NodeId scaled =
      graph.op("mul", {scores, graph.addConstant(Tensor::ofReals({DType::Float32, {}}, {0.02}))});
  const NodeId shares = graph.op("softmax", {graph.op("tanh", {scaled})}, {{"axes", {3}}});
  const NodeId attended = graph.op("matmul", {shares, heads({0, 2, 1, 3})});
  const NodeId joined = graph.op("transpose", {attended}, {{"order", {0, 2, 1, 3}}});
  const NodeId last = dense(reshape(graph, joined, {batch, length, 64}));
  IrModule model{.graph = graph.returning(graph.op("gelu", {last}))};
  for (const Dim& dim : {batch, length}) {
    if (const std::optional<Symbol> symbol = dim.asSymbol())
      model.ranges.dimensions.push_back({print(dim), *symbol});
  }
  return model;
}

TEST(Ranges, SampledRecipesEqualTheFixedModel) {
  const IrModule fused =
      prepare(attentionOf(Dim(Symbol{0, {1, 8}}), Dim(Symbol{1, {1, 300}})), PassContext());
  std::set<Regrouping::Kind> kinds;
  for (int seed = 0; seed < seedCount(4); ++seed) {
    Random random(seed);
    PreparedModel model{hostTarget(), PassContext(), fused};
    SiteChoices arithmetic;
    for (const Layer& layer : layersOf(fused.graph))
      arithmetic[layer.site] = layer.options[random.below(count(layer.options))].name;
    model = withChoices(model, arithmetic);
    SiteChoices grouping;
    for (const Regrouping& place : regroupingsOf(model.module.graph)) {
      if (random.chance(0.6) && grouping.emplace(place.site, place.option).second)
        kinds.insert(place.kind);
    }
    model = withChoices(model, grouping);
    SCOPED_TRACE(print(model.module, Metadata::Omitted));
    BuiltPackage built = buildModel(model,
                                    [](const Graph& bucket, const Target& target) {
                                      return (*SearchSpace(bucket, target).sample(Sampler())).trace;
                                    },
                                    {});
    Module package(built.package);
    for (const auto& [batch, length] : {std::pair(1, 1), {3, 1}, {1, 50}, {2, 13}}) {
      const Graph fixed = attentionOf(batch, length).graph;
      const std::vector<Tensor> inputs = randomInputs(fixed);
      EXPECT_TRUE(isClose(runFenced(package, inputs, batch > 1), interpret(fixed, inputs)[0], 0.1));
    }
  }
  EXPECT_GE(count(kinds), 3);
}

/// Two products of one result. Where both extents vary, they read it through aliases.
IrModule siblingsOf(const Dim& batch, const Dim& length, bool hasResidual) {
  TestGraph graph;
  const NodeId x = graph.addInput("x", TensorType::of(DType::Float32, {batch, length, 70}));
  graph.addInput("unused", TensorType::of(DType::Float32, {batch, 1, 1}));
  const NodeId rows = graph.op("softmax", {x}, {{"axes", {2}}});
  const NodeId first = graph.op("matmul", {rows, graph.weights({70, 70})});
  NodeId y = graph.op("sub", {first, graph.op("matmul", {rows, graph.weights({70, 70})})});
  if (hasResidual) y = graph.op("add", {y, rows});
  IrModule model{.graph = graph.returning(y)};
  for (const Dim& dim : {batch, length}) {
    if (const std::optional<Symbol> symbol = dim.asSymbol())
      model.ranges.dimensions.push_back({print(dim), *symbol});
  }
  return model;
}

TEST(Ranges, ProductsReadANarrowTensorThroughAliases) {
  for (const bool hasResidual : {false, true}) {
    const IrModule model = siblingsOf(Dim(Symbol{0, {1, 4}}), Dim(Symbol{1, {1, 20}}), hasResidual);
    PassContext context({"hone.precision=int16"});
    for (const Regrouping& place : regroupingsOf(prepare(model, context).graph)) {
      if (place.option == (hasResidual ? "rounded-once" : "narrowed"))
        context.choices[place.site] = place.option;
    }
    const Graph built = prepare(model, context).graph;
    const auto isNarrowCall = [](const Node& node) {
      return node.kind == Node::Kind::Call && node.type.dtype == DType::Int16;
    };
    EXPECT_EQ(std::ranges::count_if(built.nodes(), isNarrowCall), 1) << print(built);
    Module package = packageOf(model, hostTarget(), context, 0);
    for (const auto& [batch, length] : {std::pair(1, 1), {4, 1}, {3, 17}}) {
      const Graph fixed = siblingsOf(batch, length, hasResidual).graph;
      const std::vector<Tensor> inputs = randomInputs(fixed);
      EXPECT_TRUE(isClose(runFenced(package, inputs, true), interpret(fixed, inputs)[0], 1e-3));
    }
  }
}

TEST(Ranges, OneImageAndABatchEachGetTheirWinogradTileAlongOneAxis) {
  TestGraph graph;
  const Dims images{Dim(Symbol{0, {1, 8}}), 7, 7, 256};
  const NodeId x = graph.addInput("x", TensorType::of(DType::Float32, images));
  const IrModule model{.graph = graph.returning(graph.conv(x, 256, 3)),
                       .ranges = {{{"batch", *images[0].asSymbol()}}}};
  const std::vector<Task> tasks = tasksOf(prepare(model, PassContext()).graph);
  ASSERT_GT(count(tasks), 1);
  for (const Task& task : tasks) {
    const Trace trace = SearchSpace(*task.function, hostTarget()).defaultCandidate().trace;
    const auto step = std::ranges::find_if(
        trace.steps, [](const Step& one) { return std::holds_alternative<steps::Winograd>(one); });
    ASSERT_NE(step, trace.steps.end()) << print(trace);
    const auto& axes = std::get<steps::Winograd>(*step).axes;
    EXPECT_EQ(Shape({axes.at(0).tile, axes.at(1).tile}), Shape({2, 4}));
  }
}

std::vector<Task> tasksOfProduct(int64_t mostRows) {
  TestGraph graph;
  const Dims rows{Dim(Symbol{0, {1, mostRows}}), 384};
  const NodeId x = graph.addInput("x", TensorType::of(DType::Float32, rows));
  const IrModule model{.graph = graph.returning(graph.op("matmul", {x, graph.weights({384, 768})})),
                       .ranges = {{{"length", *rows[0].asSymbol()}}}};
  return tasksOf(prepare(model, PassContext()).graph);
}

TEST(Ranges, ARunHigherThanTheLowestTileTakesTheNextBucketIfThereIsOne) {
  const auto pointsFor = [](int64_t mostRows, const Shape& runs) {
    const std::vector<FunctionRef> buckets = bucketsOf(tasksOfProduct(mostRows).at(0).function);
    Shape points;
    for (const int64_t rows : runs)
      points.push_back(buckets[nearestBucket(buckets, {rows})]->point.at(0));
    return points;
  };
  EXPECT_EQ(pointsFor(512, {1, 2, 6, 7, 47, 49, 512}), Shape({1, 6, 6, 24, 24, 96, 384}));
  EXPECT_EQ(pointsFor(11, {1, 7, 11}), Shape({1, 6, 6}));
}

TEST(Ranges, FewRowsReadFewerPanelsOfWeightsAtOnceThanManyDo) {
  const Target target = parseTarget("llvm -mtriple=x86_64-linux-gnu -mcpu=znver4 -num-cores=1");
  std::map<int64_t, int64_t> vectorsAtRows;
  for (const Task& task : tasksOfProduct(512)) {
    const Trace trace = SearchSpace(*task.function, target).defaultCandidate().trace;
    for (const Decision& decision : trace.decisions)
      if (decision.name.ends_with("vectors"))
        vectorsAtRows[task.function->point.at(0)] = decision.value;
  }
  ASSERT_TRUE(vectorsAtRows.contains(6) && vectorsAtRows.contains(24));
  EXPECT_EQ(vectorsAtRows[6], 2);
  EXPECT_EQ(vectorsAtRows[24], 2);
  EXPECT_GT(vectorsAtRows.rbegin()->second, 2);
}

IrModule convolutionOfImages(const Dims& images, int64_t dilation) {
  TestGraph graph;
  const NodeId x = graph.addInput("x", TensorType::of(DType::Float32, images));
  const NodeId weights = graph.weights({3, 3, images[3].constant(), 72});
  const Attrs attrs{{"strides", {1, 1}},
                    {"dilations", {1, dilation}},
                    {"pads", {1, dilation, 1, dilation}},
                    {"groups", {1}}};
  IrModule model{.graph = graph.returning(graph.op("conv", {x, weights}, attrs))};
  for (const Dim& dim : images) {
    if (const std::optional<Symbol> symbol = dim.asSymbol())
      model.ranges.dimensions.push_back({print(dim), *symbol});
  }
  return model;
}

TEST(Ranges, WinogradServesImagesOfAnySize) {
  constexpr int64_t kChannels = 64;
  for (int seed = 0; seed < seedCount(4); ++seed) {
    SCOPED_TRACE(seed);
    const int64_t batches = 1 + seed / 2 % 2;
    const int64_t dilation = 1 + seed % 4 / 3;
    const Dims images{Dim(Symbol{2, {1, batches}}), Dim(Symbol{0, {4, 30}}),
                      Dim(Symbol{1, {4, 30}}), kChannels};
    IrModule model = convolutionOfImages(images, dilation);
    std::ranges::sort(model.ranges.dimensions, {}, &Dimension::symbol);
    const Target target = hostTarget(1 + seed % 2);
    for (const Task& task : tasksOf(prepare(model, PassContext()).graph))
      EXPECT_THAT(print(SearchSpace(*task.function, target).defaultCandidate().trace),
                  testing::HasSubstr("winograd conv 1 "));
    Module package = packageOf(model, target, PassContext(), seed == 0 ? 0 : 0.4);
    Random random(seed);
    for (const auto& [height, width] :
         {std::pair(4, 30), {30, 4}, {4 + random.below(9), 4 + random.below(27)}}) {
      const Shape shape{1 + random.below(static_cast<int>(batches)), height, width, kChannels};
      const Tensor x = Tensor::random({DType::Float32, shape}, random);
      EXPECT_TRUE(isClose(runFenced(package, {x}, height > width),
                          interpret(convolutionOfImages(shape, dilation).graph, {x})[0], 3e-4));
    }
  }
}

TEST(Ranges, ModulesAndWorkloadsParseBack) {
  int buckets = 0;
  for (const IrModule& model : rangedModels(20)) {
    const IrModule fused = prepare(model, PassContext());
    for (const IrModule& module : {model, fused})
      EXPECT_EQ(print(parseIr(print(module))), print(module));
    for (const Task& task : tasksOf(fused.graph)) {
      EXPECT_EQ(taskOf(task.workload).workload.text, task.workload.text);
      buckets += task.function->point.empty() ? 0 : 1;
    }
  }
  EXPECT_GT(buckets, 20);
}

}  // namespace
}  // namespace hone::test
