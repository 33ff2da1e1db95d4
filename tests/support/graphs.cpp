#include "tests/support/graphs.h"

#include <cmath>

#include "compiler/support/error.h"

namespace hone::test {

NodeId TestGraph::input(Shape shape, DType dtype) {
  return addInput(fmt::format("x{}", size()), {dtype, std::move(shape)});
}

NodeId TestGraph::weights(Shape shape, double low) {
  return addConstant(Tensor::random({DType::Float32, std::move(shape)}, random_, low));
}

NodeId TestGraph::op(std::string_view name, std::vector<NodeId> inputs, Attrs attrs) {
  return addOp(*this, name, std::move(inputs), std::move(attrs));
}

NodeId TestGraph::conv(NodeId x, int64_t filters, int64_t window, int64_t stride, int64_t groups) {
  return op("conv", {x, weights({window, window, shape(x).back() / groups, filters})},
            {{"strides", {stride, stride}},
             {"dilations", {1, 1}},
             {"pads", Shape(4, window / 2)},
             {"groups", {groups}}});
}

Graph TestGraph::returning(NodeId result) {
  addOutput("y", result);
  return *this;
}

Graph denseLayer(int64_t rows, int64_t depth, int64_t columns, uint64_t seed) {
  TestGraph g(seed);
  const NodeId x = g.input({rows, depth});
  const NodeId product = g.op("matmul", {x, g.weights({depth, columns})});
  return g.returning(g.op("relu", {g.op("add", {product, g.weights({columns})})}));
}

std::vector<Tensor> randomInputs(const Graph& graph, uint64_t seed) {
  Random random(seed);
  std::vector<Tensor> inputs;
  for (const NodeId id : graph.inputs()) inputs.push_back(Tensor::random(graph[id].type, random));
  return inputs;
}

testing::AssertionResult isClose(const Tensor& got, const Tensor& want, double tolerance) {
  if (got.type() != want.type()) {
    return testing::AssertionFailure() << print(got.type()) << " instead of " << print(want.type());
  }
  const int64_t elements = want.type().elements();
  double largest = 0;
  for (int64_t i = 0; i < elements && isFloat(want.type().dtype); ++i) {
    if (std::isfinite(want.real(i))) largest = std::max(largest, std::abs(want.real(i)));
  }
  for (int64_t i = 0; i < elements; ++i) {
    const double a = got.real(i);
    const double b = want.real(i);
    const bool same = isFloat(want.type().dtype) ? a == b : got.integer(i) == want.integer(i);
    if (!same && !isFloat(want.type().dtype))
      return testing::AssertionFailure()
             << "element " << i << " is " << got.integer(i) << " instead of " << want.integer(i);
    if (same || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= tolerance * largest)
      continue;
    return testing::AssertionFailure() << "element " << i << " is " << a << " instead of " << b;
  }
  return testing::AssertionSuccess();
}

std::string errorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

Target hostTarget(int cores) {
  const char* other = std::getenv("HONE_TEST_TARGET");
  return parseTarget(fmt::format("llvm -num-cores={} {}", cores, other != nullptr ? other : ""));
}

}  // namespace hone::test
