#include "compiler/ops/builder.h"
#include "compiler/passes/passes.h"

namespace hone {
namespace {

NodeId sinkViews(Graph& graph, Node node);

/// What lies behind the views of `id`. None behind very many: an operator that crossed them would
/// rebuild them all, which is quadratic along a chain.
std::optional<NodeId> sourceOf(const Graph& graph, NodeId id) {
  constexpr int kMostViews = 8;
  for (int views = 0; views <= kMostViews; ++views, id = graph[id].inputs[0]) {
    if (graph[id].op != "reshape" && graph[id].op != "transpose") return id;
  }
  return std::nullopt;
}

/// Whether only the first operand has the result's axes. The attributes then name one of them, or
/// have a value for each.
bool movesAlongAxes(const Graph& graph, const Node& node) {
  return node.op == "slice" || node.op == "pad" || node.op == "stretch" ||
         (node.op == "gather" && graph[node.inputs[1]].type.rank() == 1);
}

std::vector<NodeId> laidOutOperands(const Graph& graph, const Node& node) {
  return movesAlongAxes(graph, node) ? std::vector{node.inputs[0]} : node.inputs;
}

/// The operand whose layout an operator adopts: the full-sized one that is computed last, since
/// only that one can take the operator as its epilogue.
std::optional<NodeId> leadingOperand(const Graph& graph, const Node& node) {
  std::optional<NodeId> leader;
  for (const NodeId input : laidOutOperands(graph, node)) {
    const std::optional<NodeId> source = sourceOf(graph, input);
    if (!source || graph[*source].isConstant()) continue;
    if (isElementwise(node) && graph.dims(input) != node.type.dims()) continue;
    if (!leader || source > sourceOf(graph, *leader)) leader = input;
  }
  return leader;
}

Dims withoutLeadingOnes(const Dims& shape) {
  return {std::ranges::find_if(shape, [](const Dim& extent) { return extent != 1; }), shape.end()};
}

bool endsWith(const Dims& shape, const Dims& suffix) {
  return suffix.size() <= shape.size() &&
         std::equal(suffix.rbegin(), suffix.rend(), shape.rbegin());
}

NodeId rebuild(Graph& graph, const Node& node) {
  return sinkViews(graph, graph[addOp(graph, node.op, node.inputs, node.attrs)]);
}

NodeId sinkReshape(Graph& graph, Node node, const Dims& inner) {
  const Dims outer = node.type.dims();
  std::vector<Dims> shapes;
  for (const NodeId input : node.inputs) {
    const Dims suffix = withoutLeadingOnes(graph.dims(input));
    if (graph.dims(input).product() == outer.product()) {
      shapes.push_back(inner);
    } else if (endsWith(outer, suffix) && endsWith(inner, suffix)) {
      shapes.push_back(suffix);
    } else {
      return graph.add(std::move(node));
    }
  }
  for (int i = 0; i < count(shapes); ++i)
    node.inputs[i] = reshape(graph, node.inputs[i], shapes[i]);
  return reshape(graph, rebuild(graph, node), outer);
}

NodeId sinkTranspose(Graph& graph, Node node, const Shape& order) {
  const bool moves = movesAlongAxes(graph, node);
  for (NodeId& input : std::span(node.inputs).first(laidOutOperands(graph, node).size())) {
    Dims shape = graph.dims(input);
    if (shape.empty()) continue;
    shape.insert(shape.begin(), order.size() - shape.size(), 1);
    input = transpose(graph, reshape(graph, input, shape), inversePermutation(order));
  }
  for (auto& [name, axes] : node.attrs) {
    if (name == "axis" || name == "axes") {
      for (int64_t& axis : axes) axis = order[axis];
      std::ranges::sort(axes);
    } else if (moves) {
      const Dims byAxis = node.attrs.dims(name);
      Dims moved = byAxis;
      for (int axis = 0; axis < count(order); ++axis) moved[order[axis]] = byAxis[axis];
      node.attrs.set(name, moved);
    }
  }
  return transpose(graph, rebuild(graph, node), order);
}

NodeId sinkViews(Graph& graph, Node node) {
  if (node.op == "reshape") return reshape(graph, node.inputs[0], node.type.dims());
  if (node.op == "transpose") return transpose(graph, node.inputs[0], node.attrs.at("order"));
  const bool permutable = isElementwise(node) || node.op == "concat" ||
                          node.attrs.contains("axes") || movesAlongAxes(graph, node);
  if (const auto leader = permutable ? leadingOperand(graph, node) : std::nullopt) {
    const Node view = graph[*leader];
    if (view.op == "transpose")
      return sinkTranspose(graph, std::move(node), view.attrs.at("order"));
    if (view.op == "reshape" && isElementwise(node)) {
      return sinkReshape(graph, std::move(node), graph.dims(view.inputs[0]));
    }
  }
  return graph.add(std::move(node));
}

}  // namespace

Graph propagateLayout(const Graph& graph, const PassContext& /*context*/) {
  return rewriteGraph(
      graph, [](Graph& moved, Node node, NodeId) { return sinkViews(moved, std::move(node)); });
}

}  // namespace hone
