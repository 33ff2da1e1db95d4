#include "compiler/ops/builder.h"

#include <numeric>

#include "compiler/ops/reshape.h"
#include "compiler/support/error.h"

namespace hone {

namespace {

/// A tensor behind `value`'s views whose elements already lie in the order that transposing `value`
/// would give them.
std::optional<NodeId> findSourceInOrder(const Graph& graph, NodeId value, const Shape& order,
                                        const Dims& dims) {
  const Shape shape = dims.capacities();
  constexpr int kDeepest = 8;
  const auto untransposed = [](const Indices& indices, const Shape& permutation) {
    Indices source(indices.size());
    for (int axis = 0; axis < count(indices); ++axis) source[permutation[axis]] = indices[axis];
    return source;
  };
  const Index position = flatten(axesOver(shape), shape);
  Indices indices = untransposed(axesOver(shape), order);
  for (int depth = 0; depth < kDeepest; ++depth) {
    const Node& node = graph[value];
    // Offsets at full capacity say nothing of a run's, unless the same axes vary.
    if (flatten(indices, node.type.shape) == position && isPlainReshape(node.type.dims(), dims))
      return value;
    if ((node.op != "reshape" && node.op != "transpose") || isPlacement(node)) break;
    value = node.inputs[0];
    indices = node.op == "reshape" ? reshapedIndices(graph.dims(value), node.type.dims(), indices)
                                   : untransposed(indices, node.attrs.at("order"));
  }
  return std::nullopt;
}

}  // namespace

NodeId reshape(Graph& graph, NodeId value, const Dims& shape) {
  if (graph[value].op == "reshape") value = graph[value].inputs[0];
  if (graph.dims(value) == shape) return value;
  checkShape(shape.capacities());
  if (!isPlainReshape(graph.dims(value), shape)) return alias(graph, value, shape);
  return addOp(graph, "reshape", {value}, Attrs().set("shape", shape));
}

NodeId alias(Graph& graph, NodeId value, const Dims& shape) {
  return addOp(graph, "reshape", {value},
               Attrs{{std::string(kAliasAttribute.name), {1}}}.set("shape", shape));
}

NodeId transpose(Graph& graph, NodeId value, const Shape& order) {
  const Attrs attrs{{"order", order}};
  const Dims shape = findOp("transpose").infer({{graph[value].type}, attrs}).dims();
  if (graph[value].op == "transpose") {
    Shape merged = order;
    for (int64_t& axis : merged) axis = graph[value].attrs.at("order")[axis];
    return transpose(graph, graph[value].inputs[0], merged);
  }
  if (const auto source = findSourceInOrder(graph, value, order, shape))
    return reshape(graph, *source, shape);
  return addOp(graph, "transpose", {value}, attrs);
}

NodeId broadcast(Graph& graph, NodeId value, const Dims& shape) {
  checkShape(shape.capacities());
  if (graph.dims(value).product() == shape.product()) return reshape(graph, value, shape);
  return addOp(graph, "broadcast", {value}, Attrs().set("shape", shape));
}

NodeId scalar(Graph& graph, float value) {
  return graph.addConstant(Tensor::ofFloats({}, {value}));
}

NodeId scalarOfType(Graph& graph, DType dtype, int64_t value) {
  return graph.addConstant(Tensor::ofIntegers({dtype, {}}, {value}));
}

Shape axisRange(int64_t first, int64_t last) {
  Shape axes(std::max<int64_t>(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape inversePermutation(const Shape& order) {
  Shape inverse(order.size());
  for (int axis = 0; axis < count(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

bool ConstantValues::isKnown(NodeId id) {
  while (count(known_) <= id) {
    const Node& node = graph_[count(known_)];
    const auto known = [&](NodeId input) -> bool { return known_[input]; };
    int64_t operandElements = 0;
    for (const NodeId input : node.inputs) operandElements += graph_[input].type.elements();
    const bool fits = node.type.elements() <= std::max(kMostGeneratedElements, operandElements);
    const bool isFixed = !node.type.varies() && node.attrs.varying.empty();
    const bool computes = node.kind == Node::Kind::Operator || node.kind == Node::Kind::Routine;
    known_.push_back(node.isConstant() ||
                     (computes && fits && isFixed && std::ranges::all_of(node.inputs, known)));
  }
  return known_[id];
}

Tensor ConstantValues::valueOf(NodeId id) {
  invariant(isKnown(id), "a value that depends on an input is evaluated at compile time");
  // A stack of our own, since a chain of constants can be as long as the model.
  std::vector<NodeId> pending{id};
  while (!pending.empty()) {
    const NodeId top = pending.back();
    const Node& node = graph_[top];
    std::vector<Tensor> operands;
    for (const NodeId input : node.inputs) {
      if (const auto found = values_.find(input); found != values_.end()) {
        operands.push_back(found->second);
      } else {
        pending.push_back(input);
      }
    }
    if (pending.back() != top) continue;
    if (!values_.contains(top)) {
      values_[top] = node.isConstant() ? node.data : evaluateNode(node, operands).pageable();
    }
    pending.pop_back();
  }
  return values_.at(id);
}

}  // namespace hone
