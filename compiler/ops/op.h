#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/loops/program.h"

namespace hone {

/// TVM's pattern kinds, in its order: a greater kind fuses less readily.
enum class Fusion : uint8_t { Elementwise, Broadcast, Injective, Reduction, Heavy, Opaque };

/// What a shape rule sees.
struct OpTypes {
  std::vector<TensorType> inputs;
  const Attrs& attrs;

  const Shape& shape(int operand) const { return inputs[operand].shape; }
  Dims dims(int operand) const { return inputs[operand].dims(); }
  const Shape& list(std::string_view name) const;
  int64_t number(std::string_view name) const { return list(name).at(0); }
  bool has(std::string_view name) const { return attrs.contains(name); }
};

/// What a definition sees: the stages of its operands, in the program that it adds to.
struct OpCall : OpTypes {
  Program& program;
  std::vector<int> stages;
  std::string name;
  TensorType result;

  Expr at(int operand, Indices indices) const {
    return program.at(stages[operand], std::move(indices));
  }
  /// The element of `operand` that NumPy's broadcasting pairs with `indices`.
  Expr broadcastAt(int operand, const Indices& indices) const;
  /// The approximate form of Exp, Erf or Tanh if the operator asks for that, and else `exact`.
  ScalarOp function(ScalarOp exact) const;

  Indices axes() const { return axesOver(result.shape); }
  int define(Expr body) const { return program.compute(name, result.dims(), std::move(body)); }
};

/// An attribute of an operator. Axes are those of its first operand.
struct AttributeDef {
  enum class Form : uint8_t {
    Number,
    List,
    PerAxis,  ///< One number for each axis.
    Axis,
    Axes,    ///< In rising order.
    Mark,    ///< Absent, or 1.
    Option,  ///< Absent, or one number.
  };

  std::string_view name;
  Form form = Form::List;
  bool mayVary = false;
};

/// These choose cheaper arithmetic; see precision.h. Without them, an operator is exact.
constexpr AttributeDef kNarrowAttribute{"narrow", AttributeDef::Form::Option};
constexpr AttributeDef kWinogradAttribute{"winograd", AttributeDef::Form::Option};
constexpr AttributeDef kMixedAttribute{"mixed", AttributeDef::Form::Mark};
/// The terms of a product whose data, or with 3 its weights too, is a narrow value plus a narrow
/// rest.
constexpr AttributeDef kSplitAttribute{"split", AttributeDef::Form::Option};
/// Weights in blocks become plain narrow ones, a panel at a time, before rows are multiplied by
/// them.
constexpr AttributeDef kUnpackedAttribute{"unpacked", AttributeDef::Form::Mark};
/// The rows of a narrow product keep their axes, which no one number could stand for as they vary.
constexpr AttributeDef kRowsApartAttribute{"rows_apart", AttributeDef::Form::Mark};
/// Where a product of blocks has just one row, that is in int16 whatever `narrow` says.
constexpr AttributeDef kSingleRowAttribute{"single_row_int16", AttributeDef::Form::Mark};
constexpr AttributeDef kApproximateAttribute{"rough", AttributeDef::Form::Mark};

/// These, and `winograd` without `narrow`, set the encoding of weights that several kernels read.
/// They change no definition, only which schedules the rules make.
constexpr AttributeDef kStrassenAttribute{"strassen", AttributeDef::Form::Mark};
constexpr AttributeDef kWidenedAttribute{"widened", AttributeDef::Form::Mark};

/// Marks a product whose weights a gather reads too.
constexpr AttributeDef kTiedAttribute{"tied", AttributeDef::Form::Mark};

/// Weights that several kernels read lie in panels of this many columns: a cache line of floats,
/// and a whole number of any processor's vectors. A wider tile reads several panels side by side.
constexpr int64_t kSharedPanel = 16;

/// Marks a reshape that lies between kernels, as any must that is not plain.
constexpr AttributeDef kAliasAttribute{"alias", AttributeDef::Form::Mark};

/// All that hone knows of an operator.
struct OpDef {
  std::string_view name;
  Fusion fusion = Fusion::Opaque;
  int arity = 1;  ///< 0 for one or more.
  TensorType (*infer)(const OpTypes&) = nullptr;
  int (*define)(const OpCall&) = nullptr;    ///< Returns the stage of the result.
  std::span<const AttributeDef> attributes;  ///< They have their form before `infer` sees them.
  bool isView = false;                       ///< It only renumbers or pads its first operand.

  bool takes(std::string_view attribute) const;
};

std::span<const OpDef> elementwiseOps();
std::span<const OpDef> movementOps();
std::span<const OpDef> reductionOps();
std::span<const OpDef> contractionOps();
std::span<const OpDef> blockProductOps();
std::span<const OpDef> columnLookupOps();
std::span<const OpDef> narrowTensorOps();
std::span<const OpDef> formulaOps();

std::vector<const OpDef*> allOps();
const OpDef& findOp(std::string_view name);

bool isView(const Node& node);
/// Whether it needs no kernel, since the executable puts its operands where its result lies.
bool isPlacement(const Node& node);
bool isElementwise(const Node& node);
/// Whether it is a convolution or a matrix product, of any weights.
bool multiplies(const Node& node);
bool hasTiedWeights(const Graph& function);

OpTypes typesOf(const Graph& graph, const std::vector<NodeId>& inputs, const Attrs& attrs);
/// Fails unless `types` has just these attributes, each in its form.
void checkAttributes(std::string_view op, std::span<const AttributeDef> attributes,
                     const OpTypes& types);

/// Adds an operator to `graph`, or fails with why the operands or attributes do not suit it. Every
/// operator comes from here, whatever the source of the graph.
NodeId addOp(Graph& graph, std::string_view op, std::vector<NodeId> inputs, Attrs attrs = {});

/// Fails on bool and float16, which are only moved, compared and cast.
void requireArithmetic(DType dtype);

Dims broadcastShapes(const Dims& a, const Dims& b);
/// Whether broadcasting `operand` leaves `result` as it is.
bool broadcastsTo(const Dims& operand, const Dims& result);
Indices broadcastIndices(const Shape& operand, const Indices& indices);

/// A graph with one output and no calls, as tensor expressions. The program's operands are the
/// graph's inputs, parameters and non-scalar constants, in the graph's order.
Program toProgram(const Graph& function);

/// The value of one operator or call, by the reference interpreter.
Tensor evaluateNode(const Node& node, const std::vector<Tensor>& operands);

/// For each operand of `call`, its value if it is a constant, and else an undefined tensor.
std::vector<Tensor> constantsOf(const Graph& graph, const Node& call);

/// The operands of `toProgram(function)`: `arguments`, with the linked constants between them.
std::vector<Tensor> operandsOf(const Graph& function, const std::vector<Tensor>& arguments);

/// The outputs of a whole graph, fused or not, by the reference interpreter. `point` has the
/// dimensions of its inputs.
std::vector<Tensor> interpret(const Graph& graph, const std::vector<Tensor>& inputs,
                              Point point = {});

/// The node with fixed extents, in its function too.
Node nodeAt(Node node, const Point& point);

}  // namespace hone
