#include "compiler/ops/narrow_tensor.h"

#include <cmath>

#include "compiler/loops/interpreter.h"
#include "compiler/passes/arithmetic.h"
#include "compiler/passes/grouping_options.h"
#include "compiler/passes/passes.h"
#include "compiler/support/relative_error.h"
#include "tests/support/kernel_checker.h"

namespace hone::test {
namespace {

/// A norm that two products read, a wide layer, and a result that a residual needs in float32.
Graph transformer() {
  TestGraph g;
  const auto dense = [&](NodeId from, int64_t columns) {
    return g.op("matmul", {from, g.weights({g.shape(from).back(), columns})});
  };
  const NodeId x =
      g.op("layer_norm", {g.input({2, 7, 72}), g.weights({72}), g.weights({72}), scalar(g, 1e-5F)},
           {{"axes", {2}}});
  const NodeId gated = g.op("mul", {g.op("tanh", {dense(x, 67)}), dense(x, 67)});
  const NodeId y = dense(gated, 64);
  return g.returning(g.op("add", {g.op("add", {dense(y, 64), g.op("abs", {dense(y, 64)})}), y}));
}

Graph bottleneck() {
  TestGraph g;
  const NodeId squeezed = g.op("relu", {g.conv(g.input({1, 9, 11, 12}), 19, 1)});
  return g.returning(g.conv(g.op("relu", {g.conv(squeezed, 16, 3)}), 40, 1, 2));
}

/// Gives each layer the arithmetic if it can, and else plain int8.
PassContext withArithmetic(const Graph& model, const std::string& name) {
  PassContext context;
  for (const Layer& layer : layersOf(prepare(model, context))) {
    const bool has = std::ranges::count(layer.options, name, &ArithmeticOption::name) > 0;
    context.choices[layer.site] = has ? name : "int8";
  }
  return context;
}

/// Runs the calls of a graph as kernels, under sampled schedules.
Tensor runCalls(const Graph& fused, const Tensor& input, int seed, Runner& runner) {
  std::vector<Tensor> values;
  for (const Node& node : fused.nodes()) {
    if (node.kind != Node::Kind::Call) {
      values.push_back(isPlacement(node)   ? values[node.inputs[0]].reshaped(node.type.shape)
                       : node.isConstant() ? node.data
                                           : input);
      continue;
    }
    std::vector<Tensor> operands;
    for (const NodeId operand : node.inputs) operands.push_back(values[operand]);
    const SearchSpace space(toProgram(*node.function), hostTarget(1 + seed % 2));
    const Candidate candidate = *space.sample(Sampler({}, seed, seed == 0 ? 0 : 0.5));
    values.push_back(
        runCandidate(candidate, space.target(), operands, runner).reshaped(node.type.shape));
  }
  return values[fused.outputs()[0].node];
}

struct NarrowCase {
  Graph (*model)();
  const char* arithmetic;
  std::vector<DType> stored;  ///< Between kernels, for each place.
};

class NarrowTensors : public testing::TestWithParam<NarrowCase> {};

TEST_P(NarrowTensors, LieBetweenKernelsAndAddNoError) {
  const Graph model = GetParam().model();
  const PassContext context = withArithmetic(model, GetParam().arithmetic);
  const Graph ungrouped = prepare(model, context);
  const std::vector<Tensor> inputs = randomInputs(model);
  const Tensor want = interpret(ungrouped, inputs)[0];
  const double roundingError = relativeError(want, interpret(model, inputs)[0]);
  std::vector<DType> stored;
  Runner runner = testRunner();
  for (const Regrouping& option : regroupingsOf(ungrouped)) {
    if (option.kind != Regrouping::Kind::Narrow && option.kind != Regrouping::Kind::NarrowCopy)
      continue;
    PassContext chosen = context;
    chosen.choices[option.site] = option.option;
    const Graph narrowed = prepare(model, chosen);
    for (const Node& node : narrowed.nodes()) {
      if (node.kind == Node::Kind::Call && node.type.dtype != DType::Float32)
        stored.push_back(node.type.dtype);
    }
    EXPECT_EQ(interpret(narrowed, inputs)[0].bytes(), want.bytes()) << print(narrowed);
    // A value at the edge of a step may round the other way in a kernel.
    for (int seed = 0; seed < seedCount(2); ++seed) {
      EXPECT_LT(relativeError(runCalls(narrowed, inputs[0], seed, runner), want), roundingError / 2)
          << seed << print(narrowed);
    }
  }
  EXPECT_EQ(stored, GetParam().stored) << print(ungrouped);
}

INSTANTIATE_TEST_SUITE_P(
    Groupings, NarrowTensors,
    testing::Values(NarrowCase{transformer, "int16", std::vector(3, DType::Int16)},
                    NarrowCase{transformer, "int8", std::vector(3, DType::Int8)},
                    NarrowCase{transformer, "int8-mixed", std::vector(3, DType::Int8)},
                    NarrowCase{transformer, "bfloat16", std::vector(3, DType::UInt16)},
                    NarrowCase{bottleneck, "int8", {DType::UInt8}},
                    NarrowCase{bottleneck, "bfloat16", std::vector(2, DType::UInt16)}),
    [](const auto& one) { return std::to_string(one.index); });

TEST(NarrowRows, KeepInfinitiesAndNansToTheirRow) {
  const NarrowRows rows{NarrowFormat::Int8, 2};
  const Tensor narrow = rows.narrowed(Tensor::ofFloats({3, 2}, {NAN, 1, -1e30F, 0, -INFINITY, 1}));
  EXPECT_TRUE(std::isnan(rows.valueAt(narrow, 0)));
  EXPECT_FLOAT_EQ(static_cast<float>(rows.valueAt(narrow, rows.length())), -1e30F);
  EXPECT_EQ(rows.valueAt(narrow, 2 * rows.length()), -HUGE_VAL);
}

}  // namespace
}  // namespace hone::test
