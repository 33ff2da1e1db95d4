#include "compiler/frontend/compose/shape_extents.h"

#include "compiler/support/result.h"

namespace hone {
namespace {

Value computed(Builder& builder, const ShapeNumber& number) {
  if (number.formula) return builder.extent(*number.formula).cast(number.dtype);
  if (number.op.empty()) return builder.scalar(number.dtype, number.constant);
  Values operands;
  for (const ShapeNumber& operand : number.operands) operands.push_back(computed(builder, operand));
  return operands[0].op(number.op, {operands.begin() + 1, operands.end()}, number.attrs);
}

/// Empty if its range is not known.
Dims asDimension(Builder& builder, const ShapeNumber& number) {
  const std::optional<Interval> range = exactRangeOf(number);
  if (!range) return {};
  const auto [lowest, highest] = *range;
  if (lowest == highest) return {lowest};
  // A dimension is never negative.
  const Value value = computed(builder, number).cast(DType::Int64);
  if (highest <= 0) return {0 - builder.setExtent(0.0 - value, {-highest, -lowest})};
  if (lowest >= 0) return {builder.setExtent(value, *range)};
  return {builder.setExtent(value - static_cast<double>(lowest), {0, highest - lowest}) + lowest};
}

ShapeNumber withDimensions(Builder& builder, const ShapeNumber& given, bool isResult) {
  if (given.op.empty()) return given;
  std::vector<ShapeNumber> operands;
  operands.reserve(given.operands.size());
  for (const ShapeNumber& operand : given.operands)
    operands.push_back(withDimensions(builder, operand, false));
  Result<ShapeNumber> applied = attempt([&] {
    return builder.formulas.arithmetic.apply(given.op, given.attrs, given.dtype, operands);
  });
  const ShapeNumber number = applied ? *applied : given;
  const bool rounds = number.isWhole() && number.dtype != DType::Bool && isFloat(operands[0].dtype);
  if (number.formula || !(rounds || isResult)) return number;
  const Dims dimension =
      builder.remember(number.text(), [&] { return asDimension(builder, number); });
  return dimension.empty() ? number : shapeNumberOf(dimension[0], number.dtype);
}

}  // namespace

std::optional<Dim> extentFromShapes(const Value& number) {
  Builder& builder = number.builder();
  const auto numbers = builder.formulas.numbersOf(number.cast(DType::Int64).id());
  return numbers ? withDimensions(builder, numbers->front(), true).formula : std::nullopt;
}

}  // namespace hone
