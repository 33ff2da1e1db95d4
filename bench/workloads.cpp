#include "bench/workloads.h"

#include "compiler/ops/builder.h"

namespace hone::bench {
namespace {

NodeId input(Graph& graph, Shape shape) {
  return graph.addInput("x", {DType::Float32, std::move(shape)});
}

NodeId weights(Graph& graph, Shape shape) {
  return graph.addConstant(Tensor({DType::Float32, std::move(shape)}));
}

Program withBiasAndRelu(Graph& graph, NodeId value) {
  const NodeId biased = addOp(graph, "add", {value, weights(graph, {graph.shape(value).back()})});
  graph.addOutput("y", addOp(graph, "relu", {biased}));
  return toProgram(graph);
}

Program dense(int64_t rows, int64_t depth, int64_t columns) {
  Graph graph;
  return withBiasAndRelu(
      graph,
      addOp(graph, "matmul", {input(graph, {rows, depth}), weights(graph, {depth, columns})}));
}

Program conv(int64_t size, int64_t channels, int64_t filters, int64_t window, int64_t stride,
             int64_t groups = 1) {
  Graph graph;
  const std::vector<NodeId> operands{input(graph, {1, size, size, channels}),
                                     weights(graph, {window, window, channels / groups, filters})};
  const Attrs attrs{{"strides", {stride, stride}},
                    {"dilations", {1, 1}},
                    {"pads", Shape(4, window / 2)},
                    {"groups", {groups}}};
  return withBiasAndRelu(graph, addOp(graph, "conv", operands, attrs));
}

Program softmax(int64_t heads, int64_t length) {
  Graph graph;
  graph.addOutput(
      "y", addOp(graph, "softmax", {input(graph, {heads, length, length})}, {{"axes", {2}}}));
  return toProgram(graph);
}

}  // namespace

std::vector<NamedProgram> typicalLayers() {
  return {
      {"dense_128x384x1536", dense(128, 384, 1536)},
      {"dense_197x768x192", dense(197, 768, 192)},
      {"dense_1x2048x1000", dense(1, 2048, 1000)},
      {"conv7x7s2_224x3x64", conv(224, 3, 64, 7, 2)},
      {"conv3x3_56x64x64", conv(56, 64, 64, 3, 1)},
      {"conv3x3_14x256x256", conv(14, 256, 256, 3, 1)},
      {"conv3x3s2_28x128x256", conv(28, 128, 256, 3, 2)},
      {"conv1x1_14x1024x256", conv(14, 1024, 256, 1, 1)},
      {"depthwise3x3_56x144", conv(56, 144, 144, 3, 1, 144)},
      {"softmax_12x128x128", softmax(12, 128)},
  };
}

}  // namespace hone::bench
