#include <cmath>

#include "compiler/ops/builder.h"
#include "compiler/passes/passes.h"

namespace hone {
namespace {

/// A gather of one fixed position is a slice, which its consumers read through for free.
NodeId simplifyGather(Graph& graph, const Node& node) {
  const Node& indices = graph[node.inputs[1]];
  if (!indices.isConstant() || indices.type.elements() != 1) return graph.add(node);
  const int64_t axis = node.attrs.at("axis")[0];
  Dims shape = graph.dims(node.inputs[0]);
  Dims starts(shape.size());
  const int64_t position = std::clamp(indices.data.integer(0), -kMaxElements, kMaxElements);
  starts[axis] = maxOf(minOf(position < 0 ? shape[axis] + position : position, shape[axis] - 1), 0);
  shape[axis] = 1;
  const Attrs attrs =
      Attrs{{"steps", Shape(shape.size(), 1)}}.set("starts", starts).set("shape", shape);
  return reshape(graph, addOp(graph, "slice", {node.inputs[0]}, attrs), node.type.dims());
}

/// Strips a multiplication by one float constant from `operand`, and returns that constant.
std::optional<NodeId> takeScale(const Graph& graph, NodeId& operand) {
  const Node& node = graph[operand];
  if (node.op != "mul" || !isFloat(node.type.dtype)) return std::nullopt;
  for (const int side : {0, 1}) {
    const Node& factor = graph[node.inputs[side]];
    if (factor.isConstant() && factor.type.elements() == 1 &&
        graph[node.inputs[1 - side]].type == node.type) {
      operand = node.inputs[1 - side];
      return node.inputs[side];
    }
  }
  return std::nullopt;
}

/// Scales move to the epilogue, and a batch that shares one right matrix becomes more rows.
NodeId simplifyMatmul(Graph& graph, const Node& node) {
  NodeId left = node.inputs[0];
  NodeId right = node.inputs[1];
  std::optional<NodeId> scale = takeScale(graph, left);
  if (const auto second = takeScale(graph, right)) {
    scale = scale ? addOp(graph, "mul", {*scale, *second}) : *second;
  }
  const Dims rightShape = graph.dims(right);
  const Dims matrix(rightShape.end() - 2, rightShape.end());
  if (matrix.product() == rightShape.product() && matrix[0] != 0) {
    const Dims leftShape = graph.dims(left);
    left =
        reshape(graph, left, {Dims(leftShape.begin(), leftShape.end() - 1).product(), matrix[0]});
    right = reshape(graph, right, matrix);
  }
  NodeId product = addOp(graph, "matmul", {left, right});
  if (scale) product = addOp(graph, "mul", {product, reshape(graph, *scale, {})});
  return reshape(graph, product, node.type.dims());
}

/// Zeros around the image become the convolution's own padding.
NodeId simplifyConv(Graph& graph, Node node) {
  NodeId source = node.inputs[0];
  Shape order = axisRange(0, node.type.rank());
  if (graph[source].op == "transpose") {
    order = graph[source].attrs.at("order");
    source = graph[source].inputs[0];
  }
  const Node& pad = graph[source];
  if (pad.op != "pad" || !pad.attrs.varying.empty()) return graph.add(std::move(node));
  const auto fillOf = [&](NodeId id) {
    return graph[id].isConstant() ? graph[id].data.real(0) : NAN;
  };
  bool folds = fillOf(pad.inputs[1]) == (node.inputs.size() > 2 ? fillOf(node.inputs[2]) : 0);
  const int spatial = count(order) - 2;
  Shape pads = node.attrs.at("pads");
  for (int axis = 0; axis < count(order); ++axis) {
    const int64_t before = pad.attrs.at("before")[order[axis]];
    const int64_t after = pad.attrs.at("after")[order[axis]];
    if (axis == 0 || axis > spatial) {
      folds = folds && before + after == 0;
    } else {
      pads[axis - 1] += before;
      pads[spatial + axis - 1] += after;
    }
  }
  if (folds) {
    node.inputs[0] = transpose(graph, pad.inputs[0], order);
    node.attrs["pads"] = pads;
  }
  return graph.add(std::move(node));
}

/// Many parts are joined in a tree, since scheduling a function is quadratic in its operands.
NodeId simplifyConcat(Graph& graph, std::vector<NodeId> parts, const Attrs& attrs) {
  constexpr int kMostParts = 64;
  std::erase_if(parts, [&](NodeId part) { return graph[part].type.elements() == 0; });
  if (count(parts) <= kMostParts)
    return parts.size() == 1 ? parts[0] : addOp(graph, "concat", parts, attrs);
  std::vector<NodeId> joined;
  for (int first = 0; first < count(parts); first += kMostParts)
    joined.push_back(simplifyConcat(
        graph, {parts.begin() + first, parts.begin() + std::min(first + kMostParts, count(parts))},
        attrs));
  return simplifyConcat(graph, joined, attrs);
}

NodeId simplifyNode(Graph& graph, Node node, NodeId /*original*/) {
  if (node.op == "reshape") return reshape(graph, node.inputs[0], node.type.dims());
  if (node.op == "transpose") return transpose(graph, node.inputs[0], node.attrs.at("order"));
  if (node.op == "gather") return simplifyGather(graph, node);
  if (node.op == "matmul") return simplifyMatmul(graph, node);
  if (node.op == "conv") return simplifyConv(graph, std::move(node));
  if (node.op == "concat") return simplifyConcat(graph, node.inputs, node.attrs);
  if (node.op == "copy") return node.inputs[0];
  return graph.add(std::move(node));
}

}  // namespace

Graph simplifyGraph(const Graph& graph, const PassContext& /*context*/) {
  return rewriteGraph(graph, simplifyNode);
}

}  // namespace hone
