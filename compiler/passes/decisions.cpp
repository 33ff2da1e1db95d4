#include "compiler/passes/decisions.h"

#include <set>

#include "compiler/graph/interface.h"

namespace hone {
namespace {

/// A node of a fused graph, or else one in the function of that call.
struct FusedNode {
  NodeId outer = kNoNode;
  NodeId inner = kNoNode;

  auto operator<=>(const FusedNode&) const = default;
};

bool isPassedIn(const Node& node) {
  return node.kind == Node::Kind::Input || node.kind == Node::Kind::Parameter;
}

/// Follows values back through calls, cells and states.
class DataFlow {
 public:
  explicit DataFlow(const IrModule& fused) : graph_(fused.graph) {
    const std::vector<NodeId> inputs = graph_.inputs();
    for (const State& state : fused.states)
      writers_.emplace(inputs[state.input], graph_.outputs()[state.output].node);
    for (const Node& node : graph_.nodes()) {
      if (node.op == "collect") writers_.emplace(node.inputs[0], node.inputs[1]);
      for (int i = 0; node.op == "store" && i < count(node.inputs); i += 2)
        writers_.emplace(node.inputs[i], node.inputs[i + 1]);
    }
  }

  const Node& operator[](const FusedNode& at) const {
    return at.inner == kNoNode ? graph_[at.outer] : (*graph_[at.outer].function)[at.inner];
  }

  /// `from`, and all that it depends on by way of nodes that `passes`.
  std::set<FusedNode> behind(std::vector<FusedNode> from,
                             const std::function<bool(const Node&)>& passes) const {
    std::set<FusedNode> reached;
    while (!from.empty()) {
      const FusedNode at = from.back();
      from.pop_back();
      if (reached.insert(at).second && passes((*this)[at])) addSources(at, from);
    }
    return reached;
  }

 private:
  void addSources(const FusedNode& at, std::vector<FusedNode>& sources) const {
    const Node& node = (*this)[at];
    if (node.kind == Node::Kind::Call)
      return sources.push_back({at.outer, node.function->outputs()[0].node});
    if (at.inner != kNoNode && isPassedIn(node)) {
      const Node& call = graph_[at.outer];
      const auto first = call.function->nodes().begin();
      return sources.push_back({call.inputs[std::count_if(first, first + at.inner, isPassedIn)]});
    }
    for (const NodeId input : node.inputs)
      sources.push_back(at.inner == kNoNode ? FusedNode{input} : FusedNode{at.outer, input});
    for (auto [writer, end] = writers_.equal_range(at.outer); writer != end; ++writer)
      sources.push_back({writer->second});
  }

  const Graph& graph_;
  std::multimap<NodeId, NodeId> writers_;  ///< Of each cell and each state.
};

/// What the outputs that are no floats are made of, as far as the floats and the cells.
std::set<FusedNode> behindIntegerOutputs(const IrModule& fused, const DataFlow& flow) {
  std::vector<FusedNode> outputs;
  for (const int position : interfaceOf(fused).outputPositions) {
    const NodeId output = fused.graph.outputs()[position].node;
    if (!isFloat(fused.graph[output].type.dtype)) outputs.push_back({output});
  }
  return flow.behind(
      outputs, [](const Node& node) { return !isFloat(node.type.dtype) && node.op != "load"; });
}

std::vector<FusedNode> controlsOf(const Graph& graph, std::string_view op) {
  std::vector<FusedNode> controls;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op == op) controls.push_back({id});
  }
  return controls;
}

std::vector<FusedNode> indicesIn(const IrModule& fused, const DataFlow& flow) {
  std::vector<FusedNode> indices;
  for (NodeId id = 0; id < fused.graph.size(); ++id) {
    const Node& node = fused.graph[id];
    if (node.op == "scatter") indices.push_back({node.inputs[1]});
    if (node.kind == Node::Kind::Routine && !isFloat(node.type.dtype) && node.op != "scatter")
      indices.push_back({id});
    if (node.kind != Node::Kind::Call) continue;
    for (const Node& inner : node.function->nodes()) {
      if (inner.op.starts_with("gather")) indices.push_back({id, inner.inputs[1]});
    }
  }
  // The scores of a class that a branch or a loop gives are out of a job's sight.
  for (const FusedNode& at : behindIntegerOutputs(fused, flow)) {
    if (flow[at].op == "load") indices.push_back(at);
  }
  return indices;
}

}  // namespace

std::map<NodeId, std::string_view> decidingCalls(const IrModule& fused) {
  const DataFlow flow(fused);
  std::map<NodeId, std::string_view> calls;
  const auto mark = [&](const std::set<FusedNode>& sources, std::string_view decision) {
    for (const FusedNode& at : sources) {
      if (flow[at].kind == Node::Kind::Operator && isFloat(flow[at].type.dtype))
        calls.emplace(at.outer, decision);
    }
  };
  const auto always = [](const Node&) { return true; };
  mark(flow.behind(controlsOf(fused.graph, "branch"), always), "a branch");
  mark(flow.behind(controlsOf(fused.graph, "measure"), always), "an extent");
  // A function of a quantized number is a table, whose neighbouring entries are close.
  const auto isNotQuantized = [](const Node& node) { return !isNarrowInteger(node.type.dtype); };
  mark(flow.behind(indicesIn(fused, flow), isNotQuantized), "an index");
  return calls;
}

std::vector<NodeId> lastFloatsIn(const Graph& function) {
  std::set<NodeId> reached{function.outputs()[0].node};
  std::vector<NodeId> floats;
  for (NodeId id = function.size() - 1; id >= 0; --id) {
    const Node& node = function[id];
    if (!reached.contains(id) || node.kind != Node::Kind::Operator) continue;
    if (node.type.dtype == DType::Float32) floats.push_back(id);
    if (node.type.dtype != DType::Float32) reached.insert(node.inputs.begin(), node.inputs.end());
  }
  return floats;
}

std::map<NodeId, std::vector<NodeId>> floatsBehindIntegers(const IrModule& fused) {
  const DataFlow flow(fused);
  std::map<NodeId, std::vector<NodeId>> floats;
  for (const FusedNode& at : behindIntegerOutputs(fused, flow)) {
    const Node& node = flow[at];
    const bool isComputed = node.kind == Node::Kind::Operator || node.kind == Node::Kind::Input;
    if (at.inner != kNoNode && isComputed && isFloat(node.type.dtype))
      floats[at.outer].push_back(at.inner);
  }
  return floats;
}

}  // namespace hone
