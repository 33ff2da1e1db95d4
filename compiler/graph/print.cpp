#include <fmt/core.h>

#include "compiler/graph/graph.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

std::string printOperation(const std::string& callee, std::vector<std::string> operands,
                           const Attrs& attrs) {
  for (const auto& [name, values] : attrs) operands.push_back(name + "=" + print(values));
  return fmt::format("{}({})", callee, join(operands, ", "));
}

std::string printOperation(const std::string& callee, const Node& node) {
  std::vector<std::string> operands;
  for (const NodeId input : node.inputs) operands.push_back(fmt::format("%{}", input));
  return printOperation(callee, std::move(operands), node.attrs);
}

std::string printScalar(const Tensor& data) {
  const DType dtype = data.type().dtype;
  if (dtype == DType::Float32) return fmt::format("scalar {}", *data.data<float>());
  if (isFloat(dtype)) return fmt::format("scalar {}", data.real(0));
  return fmt::format("scalar {}", data.integer(0));
}

std::string printInFunction(const Node& node, TextDetail detail) {
  if (node.kind == Node::Kind::Input) return "input";
  if (node.kind == Node::Kind::Operator) return printOperation(node.op, node);
  if (node.isScalar()) return detail == TextDetail::Scalars ? printScalar(node.data) : "scalar";
  if (detail == TextDetail::Structure) return "constant";
  return node.isConstant() ? "linked constant" : "parameter";
}

std::string printLine(NodeId id, const Node& node, const std::string& definition) {
  return fmt::format("  %{}: {} = {}\n", id, print(node.type), definition);
}

}  // namespace

std::string canonicalText(const Graph& function, TextDetail detail) {
  std::string text;
  for (NodeId id = 0; id < function.size(); ++id) {
    text += printLine(id, function[id], printInFunction(function[id], detail));
  }
  return text;
}

std::string signatureOf(const Graph& graph, const Node& node) {
  std::vector<std::string> operands;
  for (const NodeId input : node.inputs) operands.push_back(print(graph[input].type));
  return printOperation(node.op, std::move(operands), node.attrs);
}

std::string print(const Graph& graph) {
  std::map<std::string, int> functionNumbers;
  std::string functions;
  std::string main;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    std::string definition;
    if (node.kind == Node::Kind::Call) {
      const auto [entry, first] = functionNumbers.try_emplace(
          canonicalText(*node.function, TextDetail::Scalars), count(functionNumbers));
      const std::string name = fmt::format("@f{}", entry->second);
      if (first) functions += fmt::format("function {} {{\n{}}}\n", name, entry->first);
      definition = printOperation(name, node);
    } else if (node.kind == Node::Kind::Input) {
      definition = "input " + quote(node.name);
    } else if (node.isConstant() && !node.isScalar()) {
      definition = "constant";
    } else {
      definition = printInFunction(node, TextDetail::Scalars);
    }
    main += printLine(id, node, definition);
  }
  for (const Output& output : graph.outputs()) {
    main +=
        fmt::format("  output {} {} = %{}\n", quote(output.name), print(output.shape), output.node);
  }
  return fmt::format("{}graph {{\n{}}}\n", functions, main);
}

}  // namespace hone
