#include "compiler/passes/last_logits.h"

#include "compiler/graph/interface.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/control.h"
#include "compiler/passes/call_maker.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// A tensor's rows are all its axes but the last. Those of the logits are sequences of positions.
struct Sequences {
  int output = 0;
  Dim sequences;
  Dim positions;

  bool areRowsOf(const TensorType& type) const {
    const Dims shape = type.dims();
    return count(shape) > 1 && !shape.back().varies() &&
           Dims(shape.begin(), shape.end() - 1).product() == sequences * positions;
  }
};

Sequences sequencesOf(const IrModule& module) {
  const Interface interface = interfaceOf(module);
  require(!interface.outputs.empty(), "--last-logits: the model has no output but its state");
  const auto& [name, type] = interface.outputs[0];
  const Dims shape = type.dims();
  require(
      count(shape) > 2 && !shape.back().varies() && shape.end()[-2].range().lowest > 0,
      "--last-logits: the first output, {}, is {}, but must be [batch, position, class] with at "
      "least one position; leave the flag out, or raise the range's lower end",
      quote(name), module.ranges.describe(type));
  return {interface.outputPositions[0], Dims(shape.begin(), shape.end() - 2).product(),
          shape.end()[-2]};
}

/// Whether each row of its result is made of that row of its inputs, and of constants.
bool worksRowByRow(const Graph& function, const Sequences& rows) {
  std::vector<bool> hasRows;
  const auto isRows = [&](NodeId id) { return hasRows[id]; };
  for (const Node& node : function.nodes()) {
    hasRows.push_back(node.kind == Node::Kind::Input || std::ranges::any_of(node.inputs, isRows));
    if (!hasRows.back() && node.type.varies()) return false;
    if (!hasRows.back()) continue;
    if (!rows.areRowsOf(node.type)) return false;
    const auto isOneRow = [&](NodeId id) {
      const TensorType& type = function[id].type;
      return type.rank() == 0 || type.elements() == type.shape.back();
    };
    const auto suits = [&](NodeId id) { return isRows(id) || isOneRow(id); };
    const bool isDense = (node.op == "matmul" || node.op == "block_matmul") &&
                         function[node.inputs[1]].type.rank() == 2 &&
                         std::none_of(node.inputs.begin() + 1, node.inputs.end(), isRows);
    const auto axes = node.attrs.find("axes");
    const bool isAlongRow = axes != node.attrs.end() && axes->second == Shape{node.type.rank() - 1};
    if (node.kind != Node::Kind::Input && node.op != "reshape" && !isDense &&
        !((isElementwise(node) || isAlongRow) && std::ranges::all_of(node.inputs, suits)))
      return false;
  }
  return hasRows[function.outputs()[0].node];
}

/// With the aliases between them.
std::set<NodeId> tailOf(const Graph& graph, const Sequences& rows) {
  const NodeId last = graph.outputs()[rows.output].node;
  const std::vector<int> stretches = stretchesOf(graph);
  std::vector<int> otherUses = graph.useCounts();
  --otherUses[last];
  std::set<NodeId> tail;
  for (NodeId id = last; id >= 0; --id) {
    const Node& node = graph[id];
    if (otherUses[id] > 0 || stretches[id] != stretches[last] || !rows.areRowsOf(node.type))
      continue;
    if (node.kind == Node::Kind::Call
            ? !worksRowByRow(*node.function, rows)
            : node.op != "reshape" || !rows.areRowsOf(graph[node.inputs[0]].type))
      continue;
    tail.insert(id);
    for (const NodeId input : node.inputs) --otherUses[input];
  }
  return tail;
}

/// Makes `[sequence, column]` of the last positions.
class LastRows {
 public:
  LastRows(Graph& graph, Sequences rows) : graph_(graph), rows_(std::move(rows)) {}

  NodeId of(NodeId whole) {
    const auto [entry, isNew] = made_.try_emplace(whole);
    if (isNew) entry->second = slice(whole, graph_.dims(whole).back());
    return entry->second;
  }

  /// Computes them in place of `whole`, which nothing else needs.
  void compute(NodeId whole) {
    const Node& call = graph_[whole];
    if (call.kind != Node::Kind::Call) {
      made_[whole] = of(call.inputs[0]);
      return;
    }
    CallMaker maker(graph_);
    std::set<NodeId> rows;
    const auto onInput = [&](NodeId outer) { return *rows.insert(maker.take(of(outer))).first; };
    const auto onOperator = [&](Node node) {
      if (std::ranges::none_of(node.inputs, [&](NodeId input) { return rows.contains(input); }))
        return maker.body.add(std::move(node));
      if (node.op == "reshape") return node.inputs[0];
      for (NodeId& input : node.inputs) {
        const Shape shape = maker.body.shape(input);
        if (count(shape) > 2) input = reshape(maker.body, input, {shape.back()});
      }
      if (node.attrs.contains("axes")) node.attrs["axes"] = {1};
      return *rows.insert(addOp(maker.body, node.op, node.inputs, node.attrs)).first;
    };
    const NodeId result = maker.open(call, onInput, onOperator);
    made_[whole] = graph_.add(std::move(maker).close(result));
  }

  NodeId slice(NodeId whole, const Dim& columns) {
    CallMaker maker(graph_);
    const NodeId all =
        maker.take(alias(graph_, whole, {rows_.sequences, rows_.positions, columns}));
    const NodeId last = addOp(maker.body, "slice", {all},
                              Attrs{{"steps", {1, 1, 1}}}
                                  .set("starts", {0, rows_.positions - 1, 0})
                                  .set("shape", {rows_.sequences, 1, columns}));
    const NodeId result = reshape(maker.body, last, {rows_.sequences, columns});
    return graph_.add(std::move(maker).close(result));
  }

 private:
  Graph& graph_;
  Sequences rows_;
  std::map<NodeId, NodeId> made_;
};

}  // namespace

std::set<NodeId> callsForLastLogits(const IrModule& fused) {
  return tailOf(fused.graph, sequencesOf(fused));
}

void keepLastLogits(IrModule& fused, const PassContext& context) {
  if (context[kLastLogits] == 0) return;
  const Sequences rows = sequencesOf(fused);
  if (rows.positions == 1) return;
  const std::set<NodeId> tail = tailOf(fused.graph, rows);
  Graph graph;
  LastRows lastRows(graph, rows);
  std::vector<NodeId> ids;
  for (Node node : fused.graph.nodes()) {
    for (NodeId& input : node.inputs) input = ids[input];
    const bool isInTail = tail.contains(count(ids));
    ids.push_back(graph.add(std::move(node)));
    if (isInTail) lastRows.compute(ids.back());
  }
  for (Output output : fused.graph.outputs()) {
    const bool isInTail = tail.contains(output.node);
    output.node = ids[output.node];
    if (count(graph.outputs()) == rows.output) {
      output.node =
          isInTail ? lastRows.of(output.node) : lastRows.slice(output.node, output.shape.back());
      output.shape.end()[-2] = 1;
    }
    graph.addOutput(std::move(output));
  }
  fused.graph = removeDeadNodes(graph);
}

}  // namespace hone
