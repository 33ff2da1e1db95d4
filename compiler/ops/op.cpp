#include "compiler/ops/op.h"

#include "compiler/loops/interpreter.h"
#include "compiler/ops/routines.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

int defineOperator(Program& program, const Node& node, std::vector<int> stages) {
  OpTypes types{{}, node.attrs};
  for (const int stage : stages) types.inputs.push_back(program[stage].type);
  const OpCall call{std::move(types), program, std::move(stages), node.op, node.type};
  return findOp(node.op).define(call);
}

Expr literalOf(const Tensor& scalar) {
  const DType dtype = scalar.type().dtype;
  ExprNode node =
      *(isFloat(dtype) ? literal(dtype, scalar.real(0)) : integerLiteral(dtype, scalar.integer(0)));
  node.isFromModel = true;
  return std::make_shared<const ExprNode>(std::move(node));
}

void checkForm(const AttributeDef& def, const Shape& values, int rank) {
  using enum AttributeDef::Form;
  const auto requireIt = [&](bool holds, const std::string& wanted) {
    if (!holds) fail("{} is {}, but must be {}", def.name, print(values), wanted);
  };
  if (def.form == Mark) requireIt(values == Shape{1}, "[1], or absent");
  if (def.form == Number || def.form == Axis || def.form == Option)
    requireIt(values.size() == 1, "one number");
  if (def.form == PerAxis) requireIt(count(values) == rank, "one number for each axis");
  if (def.form != Axis && def.form != Axes) return;
  const auto isAxis = [&](int64_t axis) { return axis >= 0 && axis < rank; };
  requireIt(std::ranges::all_of(values, isAxis), fmt::format("from 0 to below {}", rank));
  requireIt(
      !values.empty() && std::ranges::adjacent_find(values, std::greater_equal()) == values.end(),
      "some axes in rising order");
}

}  // namespace

OpTypes typesOf(const Graph& graph, const std::vector<NodeId>& inputs, const Attrs& attrs) {
  OpTypes types{{}, attrs};
  for (const NodeId input : inputs) types.inputs.push_back(graph[input].type);
  return types;
}

void checkAttributes(std::string_view op, std::span<const AttributeDef> attributes,
                     const OpTypes& types) {
  require(types.attrs.formula.empty() || std::ranges::count(formulaOps(), op, &OpDef::name) > 0,
          "{} takes no formula", op);
  for (const auto& [name, values] : types.attrs) {
    if (std::ranges::count(attributes, name, &AttributeDef::name) == 0)
      fail("{} has no attribute {}", op, quote(name));
  }
  for (const AttributeDef& attribute : attributes) {
    require(attribute.mayVary || !types.attrs.varying.contains(attribute.name),
            "attribute {} must be fixed", attribute.name);
    using enum AttributeDef::Form;
    const bool isOptional = attribute.form == Mark || attribute.form == Option;
    if (types.has(attribute.name) || !isOptional)
      checkForm(attribute, types.list(attribute.name), types.inputs[0].rank());
  }
  require(!types.has(kApproximateAttribute.name) || types.inputs[0].dtype == DType::Float32,
          "only a function of float32 can be rough");
}

const Shape& OpTypes::list(std::string_view name) const {
  const auto found = attrs.find(name);
  require(found != attrs.end(), "attribute {} is missing", name);
  return found->second;
}

Expr OpCall::broadcastAt(int operand, const Indices& indices) const {
  return at(operand, broadcastIndices(shape(operand), indices));
}

ScalarOp OpCall::function(ScalarOp exact) const {
  if (!has(kApproximateAttribute.name)) return exact;
  if (exact == ScalarOp::Exp) return ScalarOp::ApproxExp;
  return exact == ScalarOp::Erf ? ScalarOp::ApproxErf : ScalarOp::ApproxTanh;
}

bool OpDef::takes(std::string_view attribute) const {
  return std::ranges::find(attributes, attribute, &AttributeDef::name) != attributes.end();
}

std::vector<const OpDef*> allOps() {
  std::vector<const OpDef*> ops;
  for (const auto family :
       {elementwiseOps(), movementOps(), reductionOps(), contractionOps(), blockProductOps(),
        columnLookupOps(), narrowTensorOps(), formulaOps()}) {
    for (const OpDef& op : family) ops.push_back(&op);
  }
  return ops;
}

const OpDef& findOp(std::string_view name) {
  static const std::vector<const OpDef*> kOps = allOps();
  const auto found = std::ranges::find(kOps, name, &OpDef::name);
  if (found == kOps.end()) fail("there is no operator {}", quote(name));
  return **found;
}

bool isView(const Node& node) {
  return node.kind == Node::Kind::Operator && findOp(node.op).isView && !isPlacement(node);
}

bool isPlacement(const Node& node) {
  return node.op == "append" || (node.op == "reshape" && node.attrs.contains(kAliasAttribute.name));
}

bool hasTiedWeights(const Graph& function) {
  return std::ranges::any_of(
      function.nodes(), [](const Node& node) { return node.attrs.contains(kTiedAttribute.name); });
}

bool multiplies(const Node& node) {
  return node.op == "conv" || node.op == "matmul" || node.op == "block_matmul" ||
         node.op == "expert_matmul";
}

bool isElementwise(const Node& node) {
  return node.kind == Node::Kind::Operator && findOp(node.op).fusion <= Fusion::Broadcast;
}

NodeId addOp(Graph& graph, std::string_view op, std::vector<NodeId> inputs, Attrs attrs) {
  const OpDef& def = findOp(op);
  require(def.arity == 0 ? !inputs.empty() : count(inputs) == def.arity,
          "{} cannot take {} operands", op, inputs.size());
  const OpTypes types = typesOf(graph, inputs, attrs);
  checkAttributes(op, def.attributes, types);
  TensorType type = def.infer(types);
  checkShape(type.shape);
  return graph.add({.type = std::move(type),
                    .op = std::string(op),
                    .inputs = std::move(inputs),
                    .attrs = std::move(attrs)});
}

void requireArithmetic(DType dtype) {
  require(dtype != DType::Bool && dtype != DType::Float16, "arithmetic cannot take {} operands",
          info(dtype).name);
}

Dims broadcastShapes(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcastShapes(b, a);
  Dims shape = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    Dim& extent = shape[a.size() - b.size() + axis];
    if (extent == 1) extent = b[axis];
    if (b[axis] != 1 && !agree(extent, b[axis])) {
      fail("shapes {} and {} do not broadcast", print(a), print(b));
    }
  }
  return shape;
}

bool broadcastsTo(const Dims& operand, const Dims& result) {
  return broadcastShapes(result, operand) == result;
}

Indices broadcastIndices(const Shape& operand, const Indices& indices) {
  Indices own(indices.end() - count(operand), indices.end());
  for (int axis = 0; axis < count(operand); ++axis) {
    if (operand[axis] == 1) own[axis] = 0;
  }
  return own;
}

Program toProgram(const Graph& function) {
  Program program;
  std::vector<int> stageOf;
  for (const Node& node : function.nodes()) {
    if (node.kind == Node::Kind::Operator) {
      std::vector<int> stages = node.inputs;
      for (int& stage : stages) stage = stageOf[stage];
      stageOf.push_back(defineOperator(program, node, std::move(stages)));
    } else if (node.isScalar()) {
      stageOf.push_back(program.compute("scalar", {}, literalOf(node.data)));
    } else if (node.kind == Node::Kind::Input) {
      stageOf.push_back(program.add({"input", node.type, Stage::Source::Input}));
    } else {
      stageOf.push_back(program.add({"weight", node.type, Stage::Source::Constant}));
    }
  }
  program.setOutput(stageOf[function.outputs().at(0).node]);
  return program;
}

std::vector<Tensor> constantsOf(const Graph& graph, const Node& call) {
  std::vector<Tensor> constants(call.inputs.size());
  std::ranges::transform(call.inputs, constants.begin(), [&](NodeId id) { return graph[id].data; });
  return constants;
}

std::vector<Tensor> operandsOf(const Graph& function, const std::vector<Tensor>& arguments) {
  std::vector<Tensor> operands;
  size_t next = 0;
  for (const Node& node : function.nodes()) {
    if (node.kind == Node::Kind::Operator || node.isScalar()) continue;
    operands.push_back(node.isConstant() ? node.data : arguments.at(next++));
  }
  return operands;
}

Tensor evaluateNode(const Node& node, const std::vector<Tensor>& operands) {
  if (node.kind == Node::Kind::Call) {
    return interpret(toProgram(*node.function), operandsOf(*node.function, operands));
  }
  if (node.kind == Node::Kind::Composite) return operands[0];
  if (node.kind == Node::Kind::Check) return Tensor(node.type);
  if (node.kind == Node::Kind::Routine) return evaluateRoutine(node, operands);
  require(node.kind != Node::Kind::External, "an external call cannot be interpreted");
  if (node.op == "reshape") return operands[0].reshaped(node.type.shape);
  Program program;
  std::vector<int> stages;
  for (const Tensor& operand : operands) {
    stages.push_back(
        program.add({fmt::format("x{}", stages.size()), operand.type(), Stage::Source::Input}));
  }
  program.setOutput(defineOperator(program, node, std::move(stages)));
  return interpret(program, operands);
}

}  // namespace hone
