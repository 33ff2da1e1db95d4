#include <cstring>
#include <set>

#include "compiler/ops/op.h"
#include "compiler/passes/passes.h"

namespace hone {
namespace {

/// Smaller tables are not worth narrowing the product's choice of schedules.
constexpr int64_t kSmallestTiedTable = 1 << 16;

bool isLargeMatrix(const Node& node) {
  return node.isConstant() && node.type.rank() == 2 && node.type.elements() >= kSmallestTiedTable &&
         std::ranges::min(node.type.shape) >= kSharedPanel;
}

bool areTransposes(const Node& table, const Node& weights) {
  const int64_t rows = table.type.shape[0];
  const int64_t columns = table.type.shape[1];
  if (weights.type != TensorType{table.type.dtype, {columns, rows}}) return false;
  const int size = info(table.type.dtype).bytes;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      if (std::memcmp(table.data.data<char>() + (row * columns + column) * size,
                      weights.data.data<char>() + (column * rows + row) * size, size) != 0)
        return false;
    }
  }
  return true;
}

bool readsSameWeights(const Graph& graph, const Node& lookup, const Node& product) {
  const Node& table = graph[lookup.inputs[0]];
  const Node& weights = graph[product.inputs[1]];
  if (lookup.op == "gather_blocks") {
    return product.op == "block_matmul" && table.isConstant() && weights.isConstant() &&
           table.type == weights.type && table.data.bytes() == weights.data.bytes();
  }
  return product.op == "matmul" && product.type.dtype == DType::Float32 && isLargeMatrix(weights) &&
         areTransposes(table, weights);
}

bool looksUpTable(const Graph& graph, const Node& node) {
  return node.op == "gather_blocks" || (node.op == "gather" && node.attrs.at("axis")[0] == 0 &&
                                        isLargeMatrix(graph[node.inputs[0]]));
}

}  // namespace

Graph tieWeights(const Graph& graph, const PassContext& /*context*/) {
  std::map<NodeId, NodeId> weightsOfTable;
  std::set<NodeId> tables;
  std::set<NodeId> tiedWeights;
  for (const Node& lookup : graph.nodes()) {
    if (!looksUpTable(graph, lookup) || !tables.insert(lookup.inputs[0]).second) continue;
    for (const Node& product : graph.nodes()) {
      if (!multiplies(product) || tiedWeights.contains(product.inputs[1]) ||
          !readsSameWeights(graph, lookup, product))
        continue;
      weightsOfTable.try_emplace(lookup.inputs[0], product.inputs[1]);
      tiedWeights.insert(product.inputs[1]);
    }
  }
  if (tiedWeights.empty()) return graph;
  return rewriteGraph(graph, [&](Graph& tied, Node node, NodeId original) {
    const std::vector<NodeId>& operands = graph[original].inputs;
    if (multiplies(node) && tiedWeights.contains(operands[1]))
      node.attrs[std::string(kTiedAttribute.name)] = {1};
    if (node.op != "gather" || !looksUpTable(tied, node) || !weightsOfTable.contains(operands[0]))
      return tied.add(std::move(node));
    const NodeId weights = tied.addConstant(graph[weightsOfTable.at(operands[0])].data);
    return addOp(tied, "gather_columns", {weights, node.inputs[1]});
  });
}

}  // namespace hone
