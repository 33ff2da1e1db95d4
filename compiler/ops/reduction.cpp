// Operators that reduce or normalize over a set of axes.
#include <array>

#include "compiler/ops/op.h"
#include "compiler/ops/softmax.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

using enum ScalarOp;

/// Builds stages that hold one value per row, a row being all points along the reduced axes.
class Rows {
 public:
  explicit Rows(const OpCall& op) : op_(op), shape_(op.dims(0)), element_(axesOf(shape_)) {
    for (const int64_t axis : op.list("axes")) {
      element_[axis] = Var{count(shape_) + count(extents_), shape_[axis].capacity()};
      extents_.push_back(std::exchange(shape_[axis], 1));
    }
  }

  /// Inside reduce(): the indices of an element of the row.
  const Indices& element() const { return element_; }

  int reduce(const std::string& name, ScalarOp reducer, Expr body) const {
    return op_.program.reduce(name, shape_, reducer, extents_, std::move(body));
  }
  int compute(const std::string& name, Expr body) const {
    return op_.program.compute(name, shape_, std::move(body));
  }
  Expr at(int stage) const { return op_.program.at(stage, axesOf(shape_)); }
  Expr mean(int sum) const {
    const DType dtype = op_.result.dtype;
    // The mean of nothing is 0, as in ONNX Runtime.
    const Dim terms = maxOf(extents_.product(), 1);
    if (terms.varies()) return at(sum) / cast(dtype, valueOfIndex(op_.program.indexOf(terms)));
    return at(sum) * literal(dtype, 1 / static_cast<double>(terms.constant()));
  }

 private:
  const OpCall& op_;
  Dims shape_;
  Indices element_;
  Dims extents_;
};

TensorType inferReduce(const OpTypes& op) {
  requireArithmetic(op.inputs[0].dtype);
  Dims shape = op.dims(0);
  for (const int64_t axis : op.list("axes")) shape[axis] = 1;
  return TensorType::of(op.inputs[0].dtype, shape);
}

TensorType inferNormalize(const OpTypes& op) {
  for (const TensorType& operand : op.inputs) {
    requireArithmetic(operand.dtype);
    require(isFloat(operand.dtype) && operand.dtype == op.inputs[0].dtype,
            "operands must be floats of one type, not {}", info(operand.dtype).name);
    if (!broadcastsTo(operand.dims(), op.dims(0))) {
      fail("cannot broadcast {} to {}", print(operand.dims()), print(op.dims(0)));
    }
  }
  return op.inputs[0];
}

TensorType inferLayerNorm(const OpTypes& op) {
  require(op.shape(3).empty(), "the epsilon must be a scalar");
  return inferNormalize(op);
}

TensorType inferMean(const OpTypes& op) {
  inferNormalize(op);
  return inferReduce(op);
}

template <ScalarOp kReducer>
int defineReduce(const OpCall& op) {
  const Rows rows(op);
  return rows.reduce(op.name, kReducer, op.at(0, rows.element()));
}

int defineMean(const OpCall& op) {
  const Rows rows(op);
  return op.define(rows.mean(rows.reduce("sum", Add, op.at(0, rows.element()))));
}

int defineSoftmax(const OpCall& op) {
  const Rows rows(op);
  const int peak = rows.reduce("peak", Max, op.at(0, rows.element()));
  const int exp = op.program.compute("exp", op.result.dims(),
                                     call(op.function(Exp), {op.at(0, op.axes()) - rows.at(peak)}));
  const int sum = rows.reduce("sum", Add, op.program.at(exp, rows.element()));
  Expr inverse = literal(op.result.dtype, 1) / rows.at(sum);
  // A schedule may scale a sum over the row instead of its terms, and an empty one must stay 0.
  const Dim terms = op.program[sum].reductionDims().product();
  if (terms.varies() && terms.range().lowest <= 0) {
    const Expr zero = zeroOf(op.result.dtype);
    inverse = call(Select, {call(Equal, {rows.at(sum), zero}), zero, inverse});
  }
  const int scale = rows.compute("scale", inverse);
  return op.define(op.program.at(exp, op.axes()) * rows.at(scale));
}

/// Operands: x, scale, bias and epsilon. Two passes, since E[x^2] - E[x]^2 cancels badly.
int defineLayerNorm(const OpCall& op) {
  const Rows rows(op);
  const Expr mean = rows.mean(rows.reduce("sum", Add, op.at(0, rows.element())));
  const Expr deviation = op.at(0, rows.element()) - mean;
  const Expr variance = rows.mean(rows.reduce("squares", Add, deviation * deviation));
  const int scale =
      rows.compute("scale", literal(op.result.dtype, 1) / call(Sqrt, {variance + op.at(3, {})}));
  const Indices axes = op.axes();
  return op.define((op.at(0, axes) - mean) * rows.at(scale) * op.broadcastAt(1, axes) +
                   op.broadcastAt(2, axes));
}

constexpr std::array kReducedAxes{AttributeDef{"axes", AttributeDef::Form::Axes}};
constexpr std::array kSoftmaxAttributes{kReducedAxes[0], kApproximateAttribute};

constexpr std::array kReductionOps{
    OpDef{"reduce_sum", Fusion::Reduction, 1, inferReduce, defineReduce<Add>, kReducedAxes},
    OpDef{"reduce_prod", Fusion::Reduction, 1, inferReduce, defineReduce<Mul>, kReducedAxes},
    OpDef{"reduce_min", Fusion::Reduction, 1, inferReduce, defineReduce<Min>, kReducedAxes},
    OpDef{"reduce_max", Fusion::Reduction, 1, inferReduce, defineReduce<Max>, kReducedAxes},
    OpDef{"reduce_mean", Fusion::Reduction, 1, inferMean, defineMean, kReducedAxes},
    OpDef{"softmax", Fusion::Heavy, 1, inferNormalize, defineSoftmax, kSoftmaxAttributes},
    OpDef{"layer_norm", Fusion::Heavy, 4, inferLayerNorm, defineLayerNorm, kReducedAxes},
};

}  // namespace

std::optional<SoftmaxStages> softmaxBehind(const Program& program, int stage) {
  const std::vector<int> kept = program.producersOf(stage);
  if (program[stage].isKept && count(kept) == 1) stage = kept[0];
  const std::vector<int> factors = program.producersOf(stage);
  if (!program[stage].name.starts_with("softmax") || count(factors) != 2) return std::nullopt;
  const SoftmaxStages stages{factors[0], program.producersOf(factors[1]).at(0), factors[1]};
  Shape rows = program[stage].type.shape;
  rows.back() = 1;
  return program[stages.sum].type.shape == rows ? std::optional(stages) : std::nullopt;
}

std::span<const OpDef> reductionOps() { return kReductionOps; }

}  // namespace hone
