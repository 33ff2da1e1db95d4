// Finds operators that an exporter spelled out, since as one they take fewer kernels and steps.
#include <array>
#include <cmath>
#include <numbers>

#include "compiler/ops/builder.h"
#include "compiler/passes/passes.h"

namespace hone {
namespace {

/// `source` minus a reduction of `source` over `axes`.
struct Centred {
  NodeId source = kNoNode;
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
  if (!centred || !isFloat(quotient.type.dtype) || root.op != "sqrt" ||
      root.type.rank() != quotient.type.rank() ||
      graph.dims(centred->source) != quotient.type.dims() || graph[root.inputs[0]].op != "add") {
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
  return addOp(
      graph, "layer_norm",
      {centred->source, scalarOfType(graph, quotient.type.dtype, 1),
       scalarOfType(graph, quotient.type.dtype, 0), graph.addConstant(epsilon.data.reshaped({}))},
      centred->axes);
}

bool isNumber(const Node& node, double value) {
  constexpr double kRounding = 2e-7;
  return node.isConstant() && node.type.elements() == 1 && node.type.dtype == DType::Float32 &&
         std::abs(node.data.real(0) - value) <= kRounding * value;
}

/// The other operand of `op`, if one of them is `value`; only the second counts for a division.
std::optional<NodeId> besides(const Graph& graph, NodeId id, std::string_view op, double value) {
  const Node& node = graph[id];
  if (node.op != op) return std::nullopt;
  if (isNumber(graph[node.inputs[1]], value)) return node.inputs[0];
  if (op != "div" && isNumber(graph[node.inputs[0]], value)) return node.inputs[1];
  return std::nullopt;
}

/// The x of 1 + erf(x / sqrt(2)).
std::optional<NodeId> matchGate(const Graph& graph, NodeId id) {
  const std::optional<NodeId> erf = besides(graph, id, "add", 1);
  if (!erf || graph[*erf].op != "erf") return std::nullopt;
  const NodeId scaled = graph[*erf].inputs[0];
  const std::optional<NodeId> x = besides(graph, scaled, "div", std::numbers::sqrt2);
  return x ? x : besides(graph, scaled, "mul", 1 / std::numbers::sqrt2);
}

/// The product of x, 0.5 and 1 + erf(x / sqrt(2)), in any order.
std::optional<NodeId> matchGelu(Graph& graph, const Node& product) {
  for (const int side : {0, 1}) {
    const Node& inner = graph[product.inputs[side]];
    if (inner.op != "mul") continue;
    std::array factors{inner.inputs[0], inner.inputs[1], product.inputs[1 - side]};
    std::ranges::sort(factors);
    do {
      if (isNumber(graph[factors[1]], 0.5) && matchGate(graph, factors[2]) == factors[0] &&
          graph[factors[0]].type == product.type) {
        return addOp(graph, "gelu", {factors[0]});
      }
    } while (std::ranges::next_permutation(factors).found);
  }
  return std::nullopt;
}

struct Pattern {
  std::string_view lastOp;
  std::optional<NodeId> (*match)(Graph&, const Node&);
};

constexpr std::array kPatterns{Pattern{"div", matchSoftmax}, Pattern{"div", matchLayerNorm},
                               Pattern{"mul", matchGelu}};

}  // namespace

Graph recognizeOperators(const Graph& graph, const PassContext& /*context*/) {
  return rewriteGraph(graph, [](Graph& rewritten, Node node, NodeId) {
    for (const auto& [lastOp, match] : kPatterns) {
      if (const auto whole = node.op == lastOp ? match(rewritten, node) : std::nullopt)
        return *whole;
    }
    return rewritten.add(std::move(node));
  });
}

}  // namespace hone
