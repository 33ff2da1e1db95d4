// Nodes whose operator the user has defined.

#include "compiler/frontend/ir_text.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

CustomNode describeForUser(OnnxNode& node) {
  CustomNode described;
  for (int i = 0; i < count(node.inputs); ++i) {
    described.inputs.push_back(
        node.has(i) ? std::optional(TensorType{node[i].dtype(), node[i].shape()}) : std::nullopt);
  }
  for (const auto& [name, attribute] : node.attributes()) {
    node.ignore(name);
    described.attributes[name] = std::visit(
        [&name = name]<class Kind>(const Kind& value) -> CustomNode::Attribute {
          if constexpr (std::is_constructible_v<CustomNode::Attribute, Kind>) {
            return value;
          } else {
            fail("a definition cannot take attribute {}; make it an input", quote(name));
          }
        },
        attribute);
  }
  return described;
}

}  // namespace

Values convertCustom(OnnxNode& node, const CustomOperator& definition) {
  const Graph graph = parseIr(definition(describeForUser(node))).graph;
  Values values;
  int position = 0;
  for (const Node& own : graph.nodes()) {
    Values operands;
    for (const NodeId input : own.inputs) operands.push_back(values[input]);
    if (own.kind == Node::Kind::Input) {
      while (position < count(node.inputs) && !node.has(position)) ++position;
      values.push_back(node[position++]);
    } else if (own.isConstant()) {
      values.push_back(node.builder.constant(own.data));
    } else {
      values.push_back(
          operands.at(0).op(own.op, {operands.begin() + 1, operands.end()}, own.attrs));
    }
  }
  Values results;
  for (const Output& output : graph.outputs()) results.push_back(values[output.node]);
  return results;
}

}  // namespace hone
