#include <functional>

#include "compiler/graph/ir_module.h"
#include "compiler/support/base64.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// What follows the word "constant".
using ConstantLabel = std::function<std::string(const Tensor&)>;

std::string printOperation(const std::string& callee, std::vector<std::string> operands,
                           const Attrs& attrs) {
  for (const auto& [name, values] : attrs) operands.push_back(name + "=" + print(attrs.dims(name)));
  return fmt::format("{}({}){}{}", callee, join(operands, ", "),
                     attrs.formula.empty() ? "" : " as ", attrs.formula);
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

/// In quotes, with hex escapes for all that could end it or its line.
std::string printName(const std::string& name) {
  std::string text;
  for (const char letter : name)
    text += letter == '\'' || letter == '\\' ? fmt::format("\\x{:02x}", letter)
                                             : printable({&letter, 1});
  return "'" + text + "'";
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

std::string printSymbol(const Symbol& symbol) {
  return fmt::format("dim {} = {}..{}", print(Dim(symbol)), symbol.range.lowest,
                     symbol.range.highest);
}

std::string printRanges(const Ranges& ranges) {
  std::string text;
  for (const auto& [name, symbol, isDataDependent] : ranges.dimensions)
    text += fmt::format("{} {}{}\n", printSymbol(symbol), printName(name),
                        isDataDependent ? " measured" : "");
  for (const auto& [lesser, greater, isEquality, node, checkpoint] : ranges.requirements) {
    text += fmt::format("require {} {} {} {}{}\n", printName(node), print(lesser),
                        isEquality ? "==" : "<=", print(greater),
                        checkpoint > 0 ? fmt::format(" at {}", checkpoint) : "");
  }
  return text;
}

class GraphPrinter {
 public:
  explicit GraphPrinter(ConstantLabel label) : label_(std::move(label)) {}

  std::string print(const Graph& graph) && {
    std::string main;
    for (NodeId id = 0; id < graph.size(); ++id)
      main += printLine(id, graph[id], define(graph[id]));
    for (const Output& output : graph.outputs())
      main += fmt::format("  output {} {} = %{}\n", printName(output.name),
                          hone::print(output.shape), output.node);
    return fmt::format("{}graph {{\n{}}}\n", functions_, main);
  }

 private:
  std::string define(const Node& node) {
    if (node.kind == Node::Kind::Call) return printOperation(nameOf(*node.function), node);
    if (node.kind == Node::Kind::Input) return "input " + printName(node.name);
    if (node.kind == Node::Kind::Composite) return printOperation("composite " + node.name, node);
    if (node.kind == Node::Kind::External) return printOperation("external " + node.name, node);
    if (node.kind == Node::Kind::Check)
      return printOperation("check " + printName(node.name), node);
    if (node.kind == Node::Kind::Routine) return printOperation("routine " + node.op, node);
    if (node.op == "assert") return printOperation("assert " + printName(node.name), node);
    if (node.kind == Node::Kind::Control) return printOperation("control " + node.op, node);
    if (node.isConstant() && !node.isScalar()) return "constant" + label_(node.data);
    return printInFunction(node, TextDetail::Scalars);
  }

  std::string nameOf(const Graph& function) {
    std::string text;
    for (NodeId id = 0; id < function.size(); ++id) {
      const Node& node = function[id];
      const bool isLinked = node.isConstant() && !node.isScalar();
      text += printLine(
          id, node,
          printInFunction(node, TextDetail::Scalars) + (isLinked ? label_(node.data) : ""));
    }
    const auto [entry, isNew] = numbers_.try_emplace(text, count(numbers_));
    const std::string name = fmt::format("@f{}", entry->second);
    if (isNew) functions_ += fmt::format("function {} {{\n{}}}\n", name, text);
    return name;
  }

  ConstantLabel label_;
  std::map<std::string, int> numbers_;
  std::string functions_;
};

std::string printModule(const RuntimeModule& module, Metadata metadata) {
  const RuntimeModule::Type& type = module.type;
  require(type.isBinarySerializable || metadata != Metadata::Strict,
          "module {} of type {} is not binary serializable, so its text would not parse back",
          quote(module.name), type.key);
  const std::string content = !type.isBinarySerializable      ? std::string(kPlaceholder)
                              : metadata == Metadata::Omitted ? "..."
                                                              : toBase64(module.bytes);
  return fmt::format("module {} {} serializable={:d} dso-exportable={:d} runnable={:d} = {}\n",
                     printName(module.name), type.key, type.isBinarySerializable,
                     type.isDsoExportable, type.isRunnable, content);
}

}  // namespace

std::string canonicalText(const Graph& function, TextDetail detail) {
  std::string text;
  for (const Symbol& symbol : function.symbols()) {
    text += "  " + printSymbol(symbol);
    text += function.point.empty() ? "\n" : fmt::format(" at {}\n", function.point.at(symbol.id));
  }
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
  return GraphPrinter([](const Tensor&) { return ""; }).print(graph);
}

std::string print(const IrModule& module, Metadata metadata) {
  std::string text = std::string(kIrMark) + "\n";
  for (const std::optional<Setting>& setting : {module.executor, module.runtime}) {
    if (setting) text += fmt::format("{} {}\n", setting->kind().flag(), print(*setting));
  }
  if (module.namesOutputs) text += "named outputs\n";
  if (module.isTraced) text += "traced\n";
  text += printRanges(module.ranges);
  std::map<std::string_view, int> numbers;
  std::vector<std::string_view> constants;
  const ConstantLabel label = [&](const Tensor& data) {
    const auto [entry, isNew] = numbers.try_emplace(data.bytes(), count(numbers));
    if (isNew) constants.push_back(data.bytes());
    return fmt::format(" #{}", entry->second);
  };
  text += GraphPrinter(label).print(module.graph);
  for (const auto& [input, output, initial, role] : module.states) {
    text += fmt::format("{} input {} = output {}{}\n", kStateWords.at(role), input, output,
                        initial.defined() ? " from" + label(initial) : "");
  }
  for (const RuntimeModule& one : module.modules) text += printModule(one, metadata);
  for (int number = 0; number < count(constants) && metadata != Metadata::Omitted; ++number)
    text += fmt::format("data #{} = {}\n", number, toBase64(constants[number]));
  return text;
}

}  // namespace hone
