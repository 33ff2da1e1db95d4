#include "compiler/ops/integer_product.h"

#include "compiler/support/error.h"

namespace hone {
namespace {

bool isZero(const Value& zero) {
  if (!zero) return true;
  return zero.isKnown() && zero.tensor().bytes().find_first_not_of('\0') == std::string_view::npos;
}

}  // namespace

Value Offset::centred() const {
  require(isNarrowInteger(integers.dtype()), "the operands must be int8 or uint8, not {}",
          info(integers.dtype()).name);
  if (isZero(zero) && integers.dtype() != DType::UInt8) return integers;
  Value wide = integers.cast(DType::Int16);
  if (!isZero(zero)) wide = wide - zero.cast(DType::Int16);
  if (!wide.isKnown()) return wide;
  const Tensor values = wide.tensor();
  const auto fits = [](int16_t value) { return value >= INT8_MIN && value <= INT8_MAX; };
  return std::all_of(values.data<int16_t>(), values.data<int16_t>() + wide.elements(), fits)
             ? wide.cast(DType::Int8)
             : wide;
}

Value integerProduct(std::string_view op, const Attrs& attrs, const Offset& data,
                     const Offset& weights, const Value& bias) {
  const Value factors = weights.centred();
  if (isZero(data.zero)) {
    const Value product = data.integers.op(op, {factors}, attrs);
    return bias ? product + bias : product;
  }
  const bool isConv = op == "conv";
  Values operands{factors};
  if (isConv) operands.push_back(data.zero.reshape({}));
  const Value sums =
      factors.cast(DType::Int32)
          .reduce("reduce_sum", isConv ? axisRange(0, factors.rank() - 1) : Shape{-2}, !isConv);
  const Value excess = sums * data.zero.cast(DType::Int32);
  return data.integers.op(op, operands, attrs) + (bias ? bias - excess : 0.0 - excess);
}

}  // namespace hone
