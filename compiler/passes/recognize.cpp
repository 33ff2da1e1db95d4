// Finds operators that an exporter spelled out, since as one they make one kernel instead of four.
#include "compiler/ops/builder.h"
#include "compiler/passes/passes.h"

namespace hone {
namespace {

/// `source` minus a reduction of `source` over `axes`.
struct Centred {
  NodeId source = -1;
  Attrs axes;

  bool operator==(const Centred&) const = default;
};

std::optional<Centred> matchCentred(const Graph& graph, NodeId id, std::string_view reduction) {
  if (graph[id].op != "sub") return std::nullopt;
  const NodeId source = graph[id].inputs[0];
  const Node& centre = graph[graph[id].inputs[1]];
  if (centre.op != reduction || centre.inputs[0] != source) return std::nullopt;
  return Centred{source, centre.attrs};
}

/// exp(x - max(x)) / sum(exp(x - max(x)))
std::optional<NodeId> matchSoftmax(Graph& graph, const Node& quotient) {
  const Node& exp = graph[quotient.inputs[0]];
  const Node& sum = graph[quotient.inputs[1]];
  if (exp.op != "exp" || sum.op != "reduce_sum" || sum.inputs[0] != quotient.inputs[0])
    return std::nullopt;
  const std::optional<Centred> centred = matchCentred(graph, exp.inputs[0], "reduce_max");
  if (!centred || centred->axes != sum.attrs) return std::nullopt;
  return addOp(graph, "softmax", {centred->source}, sum.attrs);
}

/// (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon). A scale and a shift fuse as its epilogue.
std::optional<NodeId> matchLayerNorm(Graph& graph, const Node& quotient) {
  const std::optional<Centred> centred = matchCentred(graph, quotient.inputs[0], "reduce_mean");
  const Node& root = graph[quotient.inputs[1]];
  if (!centred || root.op != "sqrt" || root.type.rank() != quotient.type.rank() ||
      graph.shape(centred->source) != quotient.type.shape || graph[root.inputs[0]].op != "add") {
    return std::nullopt;
  }
  const Node& sum = graph[root.inputs[0]];
  const Node& variance = graph[sum.inputs[0]];
  const Node& epsilon = graph[sum.inputs[1]];
  if (variance.op != "reduce_mean" || variance.attrs != centred->axes || !epsilon.isConstant() ||
      epsilon.type.elements() != 1) {
    return std::nullopt;
  }
  const Node& square = graph[variance.inputs[0]];
  const auto isCentred = [&](NodeId factor) {
    return matchCentred(graph, factor, "reduce_mean") == centred;
  };
  if (square.op != "mul" || !std::ranges::all_of(square.inputs, isCentred)) return std::nullopt;
  return addOp(graph, "layer_norm",
               {centred->source, scalar(graph, 1), scalar(graph, 0),
                graph.addConstant(epsilon.data.reshaped({}))},
               centred->axes);
}

}  // namespace

Graph recognizeOperators(const Graph& graph, const PassContext& /*context*/) {
  return rewriteGraph(graph, [](Graph& rewritten, Node node, NodeId) {
    for (const auto match : {matchSoftmax, matchLayerNorm}) {
      if (const auto whole = node.op == "div" ? match(rewritten, node) : std::nullopt)
        return *whole;
    }
    return rewritten.add(std::move(node));
  });
}

}  // namespace hone
