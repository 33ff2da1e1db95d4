// ONNX's operators that make constants, or reshape and index tensors.
#include <array>
#include <cmath>

#include "compiler/frontend/onnx_node.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

NodeId integerList(OnnxNode& node, const Shape& values) {
  return node.graph.addConstant(Tensor::ofIntegers({DType::Int64, {count(values)}}, values));
}

NodeId convertConstant(OnnxNode& node) {
  if (const auto value = node.attribute<float>("value_float")) return scalar(node.graph, *value);
  if (const auto list = node.attribute<Shape>("value_ints")) return integerList(node, *list);
  if (const auto value = node.attribute<int64_t>("value_int")) {
    return scalarOfType(node.graph, DType::Int64, *value);
  }
  if (const auto list = node.attribute<std::vector<float>>("value_floats")) {
    return node.graph.addConstant(Tensor::ofFloats({count(*list)}, *list));
  }
  return node.graph.addConstant(node.required<Tensor>("value"));
}

NodeId convertConstantOfShape(OnnxNode& node) {
  const Tensor value = node.attribute<Tensor>("value").value_or(Tensor::ofFloats({}, {0}));
  const NodeId element = reshape(node.graph, node.graph.addConstant(value), {});
  return broadcast(node.graph, element, node.constantIntegers(0));
}

NodeId convertShape(OnnxNode& node) {
  const Shape shape = node.shape(0);
  const int64_t rank = count(shape);
  const auto clamped = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank);
  };
  const int64_t start = clamped(node.integer("start", 0));
  const int64_t end = std::max(start, clamped(node.integer("end", rank)));
  return integerList(node, Shape(shape.begin() + start, shape.begin() + end));
}

NodeId convertRange(OnnxNode& node) {
  const auto number = [&](int position) {
    const Tensor value = node.constant(position);
    require(value.type().elements() == 1, "input {} must be a scalar", position);
    return value.real(0);
  };
  constexpr int kLongest = 1 << 26;
  const double length = std::max(std::ceil((number(1) - number(0)) / number(2)), 0.0);
  require(length <= kLongest, "the range is endless or exceeds the limit of {} values", kLongest);
  const Shape steps = axisRange(0, static_cast<int64_t>(length));
  const NodeId counter =
      node.graph.addConstant(Tensor::ofIntegers({node.dtype(0), {count(steps)}}, steps));
  const auto operand = [&](int position) { return reshape(node.graph, node.input(position), {}); };
  return node.op("add", {node.op("mul", {counter, operand(2)}), operand(0)});
}

NodeId convertReshape(OnnxNode& node) {
  const Shape from = node.shape(0);
  Shape shape = node.constantIntegers(1);
  if (node.integer("allowzero", 0) == 0) {
    for (size_t axis = 0; axis < std::min(shape.size(), from.size()); ++axis) {
      if (shape[axis] == 0) shape[axis] = from[axis];
    }
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    checkShape(shape);
    *open = elementCount(from) / std::max<int64_t>(elementCount(shape), 1);
  }
  return reshape(node.graph, node.input(0), shape);
}

NodeId convertFlatten(OnnxNode& node) {
  const Shape shape = node.shape(0);
  const int64_t axis = node.integer("axis", 1);
  const auto cut =
      shape.begin() + (axis == count(shape) ? axis : normalizeAxis(axis, count(shape)));
  return reshape(node.graph, node.input(0),
                 {elementCount({shape.begin(), cut}), elementCount({cut, shape.end()})});
}

NodeId convertSqueeze(OnnxNode& node) {
  const Shape from = node.shape(0);
  const Shape axes = normalizeAxes(node.listOperand("axes", 1, 13).value_or(Shape()), count(from));
  Shape shape;
  for (int axis = 0; axis < count(from); ++axis) {
    const bool dropped = axes.empty() ? from[axis] == 1 : contains(axes, axis);
    require(!dropped || from[axis] == 1, "axis {} has extent {}, not 1", axis, from[axis]);
    if (!dropped) shape.push_back(from[axis]);
  }
  return reshape(node.graph, node.input(0), shape);
}

NodeId convertUnsqueeze(OnnxNode& node) {
  Shape shape = node.shape(0);
  const Shape axes = node.listOperand("axes", 1, 13).value_or(Shape());
  for (const int64_t axis : normalizeAxes(axes, count(shape) + count(axes))) {
    shape.insert(shape.begin() + axis, 1);
  }
  return reshape(node.graph, node.input(0), shape);
}

NodeId convertTranspose(OnnxNode& node) {
  Shape reversed = axisRange(0, node.rank(0));
  std::ranges::reverse(reversed);
  return transpose(node.graph, node.input(0), node.attribute<Shape>("perm").value_or(reversed));
}

NodeId convertExpand(OnnxNode& node) {
  return broadcast(node.graph, node.input(0),
                   broadcastShapes(node.shape(0), node.constantIntegers(1)));
}

NodeId convertSlice(OnnxNode& node) {
  const Shape starts = node.listOperand("starts", 1, 10).value_or(Shape());
  const Shape ends = node.listOperand("ends", 2, 10).value_or(Shape());
  const Shape axes = node.listOperand("axes", 3, 10).value_or(axisRange(0, count(starts)));
  const Shape steps = node.listOperand("steps", 4, 10).value_or(Shape(starts.size(), 1));
  require(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "starts, ends, axes and steps differ in length");
  normalizeAxes(axes, node.rank(0));
  Shape shape = node.shape(0);
  Shape first(shape.size(), 0);
  Shape stride(shape.size(), 1);
  for (int i = 0; i < count(axes); ++i) {
    const int64_t axis = normalizeAxis(axes[i], count(shape));
    const int64_t extent = shape[axis];
    require(steps[i] != 0, "a step is zero");
    if (extent == 0) continue;
    const int64_t step = std::clamp(steps[i], -extent, extent);
    const auto clamped = [&](int64_t at, int64_t lowest) {
      return std::clamp(at < 0 ? at + extent : at, lowest, step < 0 ? extent - 1 : extent);
    };
    first[axis] = clamped(starts[i], 0);
    const int64_t span = clamped(ends[i], step < 0 ? -1 : 0) - first[axis];
    shape[axis] = std::max<int64_t>(ceilDiv(step < 0 ? -span : span, std::abs(step)), 0);
    stride[axis] = step;
  }
  return node.op("slice", {node.input(0)},
                 {{"starts", first}, {"steps", stride}, {"shape", shape}});
}

NodeId convertConcat(OnnxNode& node) {
  const int64_t axis = normalizeAxis(node.required<int64_t>("axis"), node.rank(0));
  std::vector<NodeId> parts(node.inputCount());
  for (int i = 0; i < count(parts); ++i) parts[i] = node.input(i);
  return node.op("concat", parts, {{"axis", {axis}}});
}

NodeId gatherAlongAxis(OnnxNode& node, std::string_view op) {
  const int64_t axis = normalizeAxis(node.integer("axis", 0), node.rank(0));
  return node.op(op, {node.input(0), node.input(1)}, {{"axis", {axis}}});
}

NodeId convertGatherNd(OnnxNode& node) {
  return node.op("gather_nd", {node.input(0), node.input(1)},
                 {{"batch_axes", {node.integer("batch_dims", 0)}}});
}

constexpr auto kConverters = std::to_array<OnnxConverter>({
    {"Concat", convertConcat},
    {"Constant", convertConstant},
    {"ConstantOfShape", convertConstantOfShape},
    {"Expand", convertExpand},
    {"Flatten", convertFlatten},
    {"Gather", [](OnnxNode& node) { return gatherAlongAxis(node, "gather"); }},
    {"GatherElements", [](OnnxNode& node) { return gatherAlongAxis(node, "gather_elements"); }},
    {"GatherND", convertGatherNd},
    {"Identity", [](OnnxNode& node) { return node.input(0); }},
    {"Range", convertRange},
    {"Reshape", convertReshape},
    {"Shape", convertShape},
    {"Slice", convertSlice},
    {"Squeeze", convertSqueeze},
    {"Transpose", convertTranspose},
    {"Unsqueeze", convertUnsqueeze},
});

}  // namespace

std::span<const OnnxConverter> onnxShapeConverters() { return kConverters; }

}  // namespace hone
