#include "compiler/passes/call_maker.h"

#include "compiler/ops/op.h"
#include "compiler/passes/calls.h"

namespace hone {

NodeId CallMaker::take(NodeId outer) {
  if (const auto known = std::ranges::find(taken_, outer); known != taken_.end())
    return body.inputs()[known - taken_.begin()];
  taken_.push_back(outer);
  return body.addInput("", fused_[outer].type);
}

NodeId CallMaker::open(const Node& call, const std::function<NodeId(NodeId)>& onInput,
                       const std::function<NodeId(Node)>& onOperator) {
  std::vector<NodeId> values;
  auto argument = call.inputs.begin();
  for (Node node : call.function->nodes()) {
    for (NodeId& input : node.inputs) input = values[input];
    linksParams_ = linksParams_ || (node.isConstant() && !node.isScalar());
    if (node.kind == Node::Kind::Input) {
      values.push_back(onInput(*argument++));
    } else if (node.kind == Node::Kind::Parameter) {
      values.push_back(body.addConstant(fused_[*argument++].data));
    } else {
      values.push_back(node.isConstant() ? body.add(std::move(node)) : onOperator(std::move(node)));
    }
  }
  return values[call.function->outputs()[0].node];
}

Node CallMaker::close(NodeId result) && {
  if (body[result].kind != Node::Kind::Operator) result = addOp(body, "copy", {result});
  body.addOutput("", result);
  std::vector<Kept> kept(body.size(), Kept::None);
  kept[result] = Kept::Whole;
  const Graph made = makeCalls(body, kept, linksParams_);
  const std::vector<NodeId> inputs = made.inputs();
  Node call = made[made.outputs()[0].node];
  for (NodeId& input : call.inputs) {
    input = made[input].isConstant() ? fused_.addConstant(made[input].data)
                                     : taken_[std::ranges::find(inputs, input) - inputs.begin()];
  }
  return call;
}

}  // namespace hone
