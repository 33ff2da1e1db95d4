#include "compiler/ops/control.h"

#include <array>

#include "compiler/ops/op.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

struct ControlDef {
  std::string_view name;
  int arity = 0;  ///< -1 for pairs.
  std::span<const AttributeDef> attributes;
};

constexpr std::array kAssertAttributes{AttributeDef{"kind", AttributeDef::Form::Option}};
constexpr std::array kMeasureAttributes{AttributeDef{"extent", AttributeDef::Form::Number, true}};
constexpr std::array kCollectAttributes{AttributeDef{"rows", AttributeDef::Form::Number, true}};
constexpr auto kLoadAttributes = std::to_array<AttributeDef>(
    {{"shape", AttributeDef::Form::List, true}, {"type", AttributeDef::Form::Number}});

constexpr auto kControls = std::to_array<ControlDef>({
    {"assert", 1, kAssertAttributes},
    {"measure", 1, kMeasureAttributes},
    {"branch", 1},
    {"end"},
    {"loop"},
    {"repeat"},
    {"cell"},
    {"store", -1},
    {"collect", 3, kCollectAttributes},
    {"load", 1, kLoadAttributes},
});

void checkControlOperands(const Graph& graph, const Node& node) {
  const auto typeOf = [&](int operand) { return graph[node.inputs[operand]].type; };
  for (int i = 0; i < count(node.inputs); ++i) {
    const bool takesCell =
        node.op == "store" ? i % 2 == 0 : i == 0 && (node.op == "collect" || node.op == "load");
    require((graph[node.inputs[i]].op == "cell") == takesCell, "operand {} must be {} cell", i,
            takesCell ? "a" : "no");
  }
  if (node.op == "assert" || node.op == "branch")
    require(typeOf(0) == TensorType{DType::Bool, {}}, "a condition must be one bool");
  require(kindOfFailure(node) >= ErrorKind::BadShape && kindOfFailure(node) <= ErrorKind::CacheFull,
          "no run fails with that kind of error");
  if (node.op == "collect")
    require(typeOf(2) == TensorType{DType::Int64, {}}, "a row's number must be one int64");
  if (node.op == "measure") {
    require(typeOf(0).dtype == DType::Int64 && typeOf(0).elements() > 0 &&
                node.attrs.dims("extent")[0].asSymbol(),
            "a measure takes at least one int64, and one dimension");
  }
}

TensorType typeOfLoad(const Attrs& attrs) {
  const DTypeInfo* type = findDType(attrs.at("type")[0]);
  require(type != nullptr, "there is no type number {}", attrs.at("type")[0]);
  const Dims shape = attrs.dims("shape");
  checkShape(shape.capacities());
  return TensorType::of(type->dtype, shape);
}

}  // namespace

NodeId addControl(Graph& graph, std::string_view op, std::vector<NodeId> inputs, Attrs attrs,
                  std::string text) {
  const auto* const def = std::ranges::find(kControls, op, &ControlDef::name);
  if (def == kControls.end()) fail("there is no control {}", quote(op));
  require(def->arity < 0 ? count(inputs) % 2 == 0 : count(inputs) == def->arity,
          "{} cannot take {} operands", op, inputs.size());
  checkAttributes(op, def->attributes, typesOf(graph, inputs, attrs));
  Node node{.kind = Node::Kind::Control,
            .type = op == "load" ? typeOfLoad(attrs) : TensorType{DType::Bool, {0}},
            .op = std::string(op),
            .inputs = std::move(inputs),
            .attrs = std::move(attrs),
            .name = std::move(text)};
  checkControlOperands(graph, node);
  return graph.add(std::move(node));
}

bool isJump(const Node& node) {
  return node.op == "branch" || node.op == "end" || node.op == "loop" || node.op == "repeat";
}

bool isStep(const Node& node) {
  return node.kind == Node::Kind::Routine ||
         (node.hasEffect() && node.op != "loop" && node.op != "end");
}

ErrorKind kindOfFailure(const Node& step) {
  const auto kind = step.attrs.find("kind");
  return kind == step.attrs.end() ? ErrorKind::BadValue : static_cast<ErrorKind>(kind->second[0]);
}

Symbol symbolSetBy(const Node& measure) {
  return measure.attrs.dims("extent")[0].asSymbol().value();
}

bool isDataDependent(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), isCheckpoint);
}

std::map<NodeId, NodeId> jumpsOf(const Graph& graph) {
  std::map<NodeId, NodeId> jumps;
  std::vector<NodeId> open;
  std::vector<NodeId> homes(graph.size(), kNoNode);
  const auto close = [&](std::string_view op) {
    require(!open.empty() && graph[open.back()].op == op, "a {} is missing before its end", op);
    const NodeId start = open.back();
    open.pop_back();
    return start;
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    for (const NodeId input : node.inputs) {
      require(homes[input] == kNoNode || contains(open, homes[input]),
              "%{} is read outside of its branch or loop; pass it through a cell", input);
    }
    const bool isAnywhere = node.inputs.empty() && node.kind != Node::Kind::Call;
    if (!isAnywhere && !open.empty()) homes[id] = open.back();
    if (node.op == "branch" || node.op == "loop") open.push_back(id);
    if (node.op == "end" || node.op == "repeat") jumps[close("branch")] = id;
    if (node.op == "repeat") jumps[id] = close("loop");
  }
  require(open.empty(), "a branch or a loop does not end");
  return jumps;
}

void checkControl(const Graph& graph, const Ranges& ranges) {
  jumpsOf(graph);
  std::vector<Symbol> declared;
  for (const Dimension& dimension : ranges.dimensions) {
    require(dimension.isDataDependent || declared.empty(), "measured dimensions come last");
    if (dimension.isDataDependent) declared.push_back(dimension.symbol);
  }
  std::vector<Symbol> set;
  for (const Node& node : graph.nodes()) {
    if (node.op == "measure") set.push_back(symbolSetBy(node));
  }
  require(set == declared, "each measured dimension needs one measure, in their order");
  const auto checkpoints = std::ranges::count_if(graph.nodes(), isCheckpoint);
  for (const Requirement& requirement : ranges.requirements) {
    require(requirement.checkpoint >= 0 && requirement.checkpoint <= checkpoints,
            "there is no measure or branch number {}", requirement.checkpoint);
  }
}

std::vector<int> stretchesOf(const Graph& graph) {
  std::vector<int> stretches;
  int jumps = 0;
  for (const Node& node : graph.nodes()) stretches.push_back(isJump(node) ? jumps++ : jumps);
  return stretches;
}

}  // namespace hone
