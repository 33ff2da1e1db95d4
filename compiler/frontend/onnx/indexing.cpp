#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/scatter.h"
#include "compiler/frontend/compose/shapes.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

/// The axis along which input 1 indexes input 0, once those indices have their check.
int64_t checkedAxis(OnnxNode& node) {
  const int64_t axis = normalizeAxis(node.integer("axis", 0), node[0].rank());
  node.builder.checkIndices(node[1], {node[0].dim(axis)});
  return axis;
}

Value convertGatherElements(OnnxNode& node) {
  return node[0].op("gather_elements", {node[1]}, {{"axis", {checkedAxis(node)}}});
}

Value convertGatherNd(OnnxNode& node) {
  const int64_t batchAxes = node.integer("batch_dims", 0);
  const Value result = node[0].op("gather_nd", {node[1]}, {{"batch_axes", {batchAxes}}});
  checkCoordinates(node[1], node[0].dims(), batchAxes);
  return result;
}

std::string combinationOf(OnnxNode& node) {
  const std::string mode = node.choice("reduction", {"none", "add", "mul", "min", "max"});
  return mode == "none" ? "" : mode;
}

Value convertScatterElements(OnnxNode& node) {
  return scatterElements(node[0], node[1], node[2], checkedAxis(node), combinationOf(node));
}

Value convertScatterNd(OnnxNode& node) {
  const Value result = scatterNd(node[0], node[1], node[2], combinationOf(node));
  checkCoordinates(node[1], node[0].dims(), 0);
  return result;
}

Value convertTensorScatter(OnnxNode& node) {
  const Value cache = node[0];
  const int64_t axis = normalizeAxis(node.integer("axis", -2), cache.rank());
  Value step = node.builder.iota(cache.extent(axis)).along(axis, cache.rank());
  if (node.has(2)) step = step - node[2].along(0, cache.rank());
  if (node.choice("mode", {"linear", "circular"}) == "circular")
    step = floorRemainder(step, step.like(static_cast<double>(cache.extent(axis))));
  const Value written =
      minimum(lessEqual(0.0, step), less(step, static_cast<double>(node[1].extent(axis))));
  return select(written,
                node[1].op("gather_elements", {step.broadcast(cache.shape())}, {{"axis", {axis}}}),
                cache);
}

Value convertOneHot(OnnxNode& node) {
  const Value depth = node[1].reshape({}).cast(DType::Int64);
  Value indices = node[0].cast(DType::Int64);
  if (node.opset >= 11) indices = select(less(indices, 0.0), indices + depth, indices);
  node.inputs[1] = depth;
  node.isHalf = node.halfInputs.contains(2);
  const Values values = splitEvenly(node[2], 0, 2);
  return oneHot(indices, node.constantInteger(1), node.integer("axis", -1), values[1], values[0]);
}

Value convertTrilu(OnnxNode& node) {
  const Value x = node[0];
  const Value diagonal = node.builder.iota(x.dim(-1)) - node.builder.iota(x.dim(-2)).unsqueeze(1);
  const Value k = node.has(1) ? node[1].reshape({}) : diagonal.like(0);
  return select(node.flag("upper", true) ? lessEqual(k, diagonal) : lessEqual(diagonal, k), x, 0.0);
}

Value convertCompress(OnnxNode& node) {
  const auto axis = node.attribute<int64_t>("axis");
  const Shape condition = node.constantIntegers(1);
  Shape kept;
  for (int i = 0; i < count(condition); ++i) {
    if (condition[i] != 0) kept.push_back(i);
  }
  const Value x = axis ? node[0] : node[0].reshape({-1});
  // As in ONNX Runtime, the part of the condition beyond the data does not count.
  std::erase_if(kept, [&](int64_t position) { return position >= x.extent(axis.value_or(0)); });
  return x.gather(axis.value_or(0), node.builder.integers(kept));
}

Value convertReverseSequence(OnnxNode& node) {
  return reverseSequences(node[0], node[1], node.integer("time_axis", 0),
                          node.integer("batch_axis", 1));
}

}  // namespace

OnnxConverters onnxIndexingConverters() {
  return {
      {"Compress", convertCompress},
      {"Gather", [](OnnxNode& node) { return node[0].gather(checkedAxis(node), node[1]); }},
      {"GatherElements", convertGatherElements},
      {"GatherND", convertGatherNd},
      {"OneHot", convertOneHot},
      {"ReverseSequence", convertReverseSequence},
      {"Scatter", convertScatterElements},
      {"ScatterElements", convertScatterElements},
      {"ScatterND", convertScatterNd},
      {"TensorScatter", convertTensorScatter},
      {"Trilu", convertTrilu},
  };
}

}  // namespace hone
