// Operators that compute each element from the matching elements of their operands.
#include <array>
#include <numbers>

#include "compiler/ops/op.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

using enum ScalarOp;

/// The type that the operands from `first` on share, in the shape that all broadcast to.
TensorType commonType(const OpTypes& op, int first) {
  TensorType type{op.inputs[first].dtype, {}};
  for (int i = 0; i < count(op.inputs); ++i) {
    require(i < first || op.inputs[i].dtype == type.dtype, "operands are {} and {}; cast one",
            info(type.dtype).name, info(op.inputs[i].dtype).name);
    type.shape = broadcastShapes(type.shape, op.shape(i));
  }
  return type;
}

TensorType inferSame(const OpTypes& op) { return commonType(op, 0); }

TensorType inferNumeric(const OpTypes& op) {
  require(op.inputs[0].dtype != DType::Bool, "arithmetic cannot take bool operands");
  return inferSame(op);
}

TensorType inferFloat(const OpTypes& op) {
  require(isFloat(op.inputs[0].dtype), "the operand must be float32, not {}",
          info(op.inputs[0].dtype).name);
  return inferSame(op);
}

TensorType inferComparison(const OpTypes& op) { return {DType::Bool, inferSame(op).shape}; }

TensorType inferSelect(const OpTypes& op) {
  require(op.inputs[0].dtype == DType::Bool, "the condition must be bool");
  return commonType(op, 1);
}

TensorType inferCast(const OpTypes& op) {
  return {static_cast<DType>(op.number("to")), op.shape(0)};
}

/// Operands: x, scale, bias, mean, variance and epsilon, each already shaped to broadcast.
int defineBatchNorm(const OpCall& op) {
  const auto at = [&](int operand) { return op.broadcastAt(operand, op.axes()); };
  return op.define((at(0) - at(3)) / call(Sqrt, {at(4) + at(5)}) * at(1) + at(2));
}

template <ScalarOp kOp>
int defineScalar(const OpCall& op) {
  std::vector<Expr> args(op.inputs.size());
  for (int i = 0; i < count(args); ++i) args[i] = op.broadcastAt(i, op.axes());
  return op.define(call(kOp, std::move(args)));
}

template <Expr (*kFunction)(const Expr&)>
int defineUnary(const OpCall& op) {
  return op.define(kFunction(op.at(0, op.axes())));
}

int defineCast(const OpCall& op) { return op.define(cast(op.result.dtype, op.at(0, op.axes()))); }

int defineKeep(const OpCall& op) {
  const int stage = op.define(op.at(0, op.axes()));
  op.program[stage].isKept = true;
  return stage;
}

Expr same(const Expr& x) { return x; }
Expr relu(const Expr& x) { return call(Max, {x, zeroOf(x->type)}); }

Expr sigmoid(const Expr& x) {
  return floatLiteral(1) / (floatLiteral(1) + call(Exp, {x * floatLiteral(-1)}));
}

Expr gelu(const Expr& x) {
  const Expr half = x * floatLiteral(0.5);
  return half * call(Erf, {x * floatLiteral(1 / std::numbers::sqrt2)}) + half;
}

constexpr std::array kOps{
    OpDef{"add", Fusion::Broadcast, 2, inferNumeric, defineScalar<Add>},
    OpDef{"sub", Fusion::Broadcast, 2, inferNumeric, defineScalar<Sub>},
    OpDef{"mul", Fusion::Broadcast, 2, inferNumeric, defineScalar<Mul>},
    OpDef{"div", Fusion::Broadcast, 2, inferNumeric, defineScalar<Div>},
    OpDef{"min", Fusion::Broadcast, 2, inferSame, defineScalar<Min>},
    OpDef{"max", Fusion::Broadcast, 2, inferSame, defineScalar<Max>},
    OpDef{"equal", Fusion::Broadcast, 2, inferComparison, defineScalar<Equal>},
    OpDef{"less", Fusion::Broadcast, 2, inferComparison, defineScalar<Less>},
    OpDef{"less_equal", Fusion::Broadcast, 2, inferComparison, defineScalar<LessEqual>},
    OpDef{"select", Fusion::Broadcast, 3, inferSelect, defineScalar<Select>},
    OpDef{"batch_norm", Fusion::Broadcast, 6, inferFloat, defineBatchNorm},
    OpDef{"copy", Fusion::Elementwise, 1, inferSame, defineUnary<same>},
    OpDef{"keep", Fusion::Elementwise, 1, inferSame, defineKeep},
    OpDef{"cast", Fusion::Elementwise, 1, inferCast, defineCast},
    OpDef{"relu", Fusion::Elementwise, 1, inferNumeric, defineUnary<relu>},
    OpDef{"sqrt", Fusion::Elementwise, 1, inferFloat, defineScalar<Sqrt>},
    OpDef{"exp", Fusion::Elementwise, 1, inferFloat, defineScalar<Exp>},
    OpDef{"erf", Fusion::Elementwise, 1, inferFloat, defineScalar<Erf>},
    OpDef{"tanh", Fusion::Elementwise, 1, inferFloat, defineScalar<Tanh>},
    OpDef{"sigmoid", Fusion::Elementwise, 1, inferFloat, defineUnary<sigmoid>},
    OpDef{"gelu", Fusion::Elementwise, 1, inferFloat, defineUnary<gelu>},
};

}  // namespace

std::span<const OpDef> elementwiseOps() { return kOps; }

}  // namespace hone
