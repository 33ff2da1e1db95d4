#include "compiler/ops/column_lookup.h"

#include <array>

#include "compiler/support/error.h"

namespace hone {
namespace {

void requireIndices(const TensorType& indices) {
  require(indices.dtype == DType::Int32 || indices.dtype == DType::Int64,
          "indices must be int32 or int64");
}

TensorType inferGatherColumns(const OpTypes& op) {
  const TensorType& matrix = op.inputs[0];
  require(matrix.rank() == 2 && !matrix.varies() && matrix.elements() > 0,
          "{} is no matrix of fixed extents above 0", print(matrix));
  return typeOfColumns(matrix.dtype, op.inputs[1], matrix.shape[0]);
}

int defineGatherColumns(const OpCall& op) {
  ColumnLookup column(op);
  return column.define(column.at(0, op.axes().back()));
}

/// Takes rows `[row, depth]`, weights `[expert, depth, column]`, and the number of each row's
/// expert.
TensorType inferExpertMatmul(const OpTypes& op) {
  const TensorType& rows = op.inputs[0];
  const TensorType& weights = op.inputs[1];
  require(rows.rank() == 2 && weights.rank() == 3 && !weights.varies() && weights.elements() > 0 &&
              rows.dtype == DType::Float32 && weights.dtype == rows.dtype &&
              rows.dim(1) == weights.dim(1),
          "cannot multiply {} by the experts {}", print(rows), print(weights));
  checkExperts(rows, op.inputs[2]);
  return TensorType::of(rows.dtype, {rows.dim(0), weights.dim(2)});
}

int defineExpertMatmul(const OpCall& op) {
  const Index row = op.axes()[0];
  const Var term{2, op.shape(1)[1]};
  return op.program.reduce(
      op.name, op.result.dims(), ScalarOp::Add, {term.extent},
      op.at(0, {row, term}) * ofExpert(op, 1, op.at(2, {row}), {term, op.axes()[1]}));
}

constexpr std::array kLookupOps{
    OpDef{"gather_columns", Fusion::Injective, 2, inferGatherColumns, defineGatherColumns},
    OpDef{"expert_matmul", Fusion::Heavy, 3, inferExpertMatmul, defineExpertMatmul}};

}  // namespace

std::span<const OpDef> columnLookupOps() { return kLookupOps; }

TensorType typeOfColumns(DType dtype, const TensorType& indices, int64_t depth) {
  requireIndices(indices);
  Dims shape = indices.dims();
  shape.emplace_back(depth);
  return TensorType::of(dtype, shape);
}

Expr ColumnLookup::at(int operand, const Index& row) {
  const auto [panels, isNew] = panels_.try_emplace(operand);
  if (isNew) {
    const Shape shape{ceilDiv(column_.extent, kSharedPanel), op_.shape(operand)[0], kSharedPanel};
    const Indices element = axesOver(shape);
    const Index column = element[0] * kSharedPanel + element[2];
    panels->second = op_.program.compute(
        op_.name + ".panels", shape,
        guard({{column, 0, column_.extent}}, op_.at(operand, {element[1], column}),
              zeroOf(op_.inputs[operand].dtype)));
  }
  const Index column = column_;
  return op_.program.at(panels->second, {column / kSharedPanel, row, column % kSharedPanel});
}

int ColumnLookup::define(const Expr& element) const {
  Indices where = op_.axes();
  where.pop_back();
  const Expr given = cast(DType::Int64, op_.at(1, where));
  const Expr isNegative = call(ScalarOp::Less, {given, zeroOf(DType::Int64)});
  const Expr fromEnd = given + integerLiteral(DType::Int64, column_.extent);
  return op_.define(lookup(column_, call(ScalarOp::Select, {isNegative, fromEnd, given}), element));
}

void checkExperts(const TensorType& rows, const TensorType& experts) {
  requireIndices(experts);
  require(experts.rank() == 1 && agree(experts.dim(0), rows.dim(0)),
          "{} does not give an expert to each row of {}", print(experts), print(rows));
}

Expr ofExpert(const OpCall& op, int operand, const Expr& expert, Indices indices) {
  const Var number = op.program.newLookupVar(op.shape(operand)[0]);
  indices.insert(indices.begin(), number);
  return lookup(number, cast(DType::Int64, expert), op.at(operand, std::move(indices)));
}

}  // namespace hone
