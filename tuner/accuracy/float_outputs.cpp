#include "tuner/accuracy/float_outputs.h"

#include <set>

#include "compiler/ops/op.h"

namespace hone {
namespace {

/// Follows the integers of a call back from its result. Marks the operands that this reaches.
void traceCall(const Graph& fused, NodeId call, std::vector<bool>& isReached,
               std::vector<FloatOutput>& found) {
  const Graph& function = *fused[call].function;
  std::set<NodeId> reached{function.outputs()[0].node};
  auto argument = fused[call].inputs.rbegin();
  for (NodeId id = function.size() - 1; id >= 0; --id) {
    const Node& node = function[id];
    const bool isPassed = node.kind == Node::Kind::Input || node.kind == Node::Kind::Parameter;
    const NodeId source = isPassed ? *argument++ : kNoNode;
    if (!reached.contains(id) || node.isConstant()) continue;
    if (isPassed) {
      isReached[source] = true;
    } else if (isFloat(node.type.dtype)) {
      found.push_back({call, id});
    } else {
      reached.insert(node.inputs.begin(), node.inputs.end());
    }
  }
}

}  // namespace

std::vector<FloatOutput> floatOutputsOf(const Graph& fused) {
  std::vector<bool> isReached(fused.size());
  for (const Output& output : fused.outputs()) isReached[output.node] = true;
  std::vector<FloatOutput> found;
  for (NodeId id = fused.size() - 1; id >= 0; --id) {
    const Node& node = fused[id];
    if (isReached[id] && node.op == "reshape") isReached[node.inputs[0]] = true;
    const bool isRoutine = node.kind == Node::Kind::Routine;
    if (!isReached[id] || (node.kind != Node::Kind::Call && !isRoutine) ||
        node.type.elements() == 0)
      continue;
    if (isFloat(node.type.dtype)) {
      found.push_back({id});
    } else if (isRoutine) {
      for (const NodeId input : node.inputs) isReached[input] = true;
    } else {
      traceCall(fused, id, isReached, found);
    }
  }
  return found;
}

Graph cutAt(const Graph& function, NodeId result) {
  Graph cut;
  for (const Node& node : function.nodes()) cut.add(node);
  // A stage that only passes its operand on would be no result of a kernel.
  cut.addOutput("", addOp(cut, "copy", {result}));
  return cut;
}

}  // namespace hone
