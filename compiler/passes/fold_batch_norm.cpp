#include "compiler/ops/builder.h"
#include "compiler/passes/passes.h"

namespace hone {
namespace {

/// Whether `id` is a constant that varies along the last axis alone.
bool isPerChannel(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  return node.isConstant() &&
         (node.type.rank() == 0 || node.type.elements() == node.type.shape.back());
}

/// The convolution or dense layer behind a batch norm, if nothing else reads it or its bias.
struct Layer {
  NodeId product = kNoNode;
  NodeId bias = kNoNode;
};

std::optional<Layer> findLayer(const Graph& graph, const std::vector<int>& uses, const Node& norm) {
  const auto perChannel = [&](NodeId id) { return isPerChannel(graph, id); };
  if (!std::all_of(norm.inputs.begin() + 1, norm.inputs.end(), perChannel)) return std::nullopt;
  Layer layer{norm.inputs[0]};
  if (const Node& add = graph[layer.product];
      add.op == "add" && uses[layer.product] == 1 && perChannel(add.inputs[1])) {
    layer = {add.inputs[0], add.inputs[1]};
  }
  const Node& product = graph[layer.product];
  const bool foldable = (product.op == "conv" || product.op == "matmul") &&
                        product.type == norm.type && uses[layer.product] == 1 &&
                        graph[product.inputs[1]].isConstant() &&
                        graph[product.inputs[1]].type.dtype == product.type.dtype;
  return foldable ? std::optional(layer) : std::nullopt;
}

NodeId foldNorm(Graph& graph, const Node& norm, bool intoLayer) {
  const auto op = [&](std::string_view name, std::vector<NodeId> inputs) {
    return addOp(graph, name, std::move(inputs));
  };
  const std::vector<NodeId>& in = norm.inputs;
  const NodeId scale = op("div", {in[1], op("sqrt", {op("add", {in[4], in[5]})})});
  NodeId shift = op("sub", {in[2], op("mul", {in[3], scale})});
  if (!intoLayer) return op("add", {op("mul", {in[0], scale}), shift});

  Node product = graph[in[0]];
  if (product.op == "add") {
    shift = op("add", {op("mul", {product.inputs[1], scale}), shift});
    product = Node(graph[product.inputs[0]]);
  }
  const auto channels = [&](NodeId id) { return reshape(graph, id, {graph[id].type.elements()}); };
  product.inputs[1] = op("mul", {product.inputs[1], channels(scale)});
  return op("add", {graph.add(product), channels(shift)});
}

}  // namespace

Graph foldBatchNorm(const Graph& graph, const PassContext& /*context*/) {
  const std::vector<int> uses = graph.useCounts();
  return rewriteGraph(graph, [&](Graph& folded, Node node, NodeId original) {
    if (node.op != "batch_norm") return folded.add(std::move(node));
    return foldNorm(folded, node, findLayer(graph, uses, graph[original]).has_value());
  });
}

}  // namespace hone
