#include "compiler/frontend/compose/math.h"

#include <numbers>

namespace hone {
namespace {

/// Rounds towards zero. No sum overflows, so the mean of large numbers is right.
Value meanOfIntegers(const Value& x, const Shape& axes, bool keep) {
  Dim terms = 1;
  for (const int64_t axis : axes) terms = terms * x.dim(axis);
  const Value wide = info(x.dtype()).bytes < 8 ? x.cast(DType::Int64) : x;
  const Value many = x.builder().extent(maxOf(terms, 1), wide.dtype());
  const auto sumOf = [&](const Value& part) { return part.reduce("reduce_sum", axes, keep); };
  if (wide.dtype() != x.dtype()) return (sumOf(wide) / many).cast(x.dtype());
  const Value rests = sumOf(binary("rem", x, many));
  const Value whole = sumOf(x / many) + rests / many;
  const Value left = sign(binary("rem", rests, many));
  return select(less(left * sign(whole), 0.0), whole + left, whole);
}

}  // namespace

Value sign(const Value& x) {
  return select(less(0.0, x), 1, info(x.dtype()).kind == 'u' ? x : select(less(x, 0.0), -1, x));
}

Value extremum(std::string_view op, const Value& a, const Value& b) {
  const Value result = binary(op, a, b);
  if (!isFloat(a.dtype())) return result;
  const bool isNumber = b.isSingle() && b.isKnown() && !std::isnan(b.tensor().real(0));
  return isNumber ? result : select(equal(b, b), result, b);
}

Value floorRemainder(const Value& a, const Value& b) {
  std::optional<Dims> dividends = a.isKnown() ? std::nullopt : a.formulas();
  const std::optional<Dims> divisor =
      b.isSingle() && b.rank() <= a.rank() ? b.formulas() : std::nullopt;
  if (dividends && divisor && !a.isEmpty() && !divisor->varies() &&
      divisor->front().constant() > 0) {
    for (Dim& one : *dividends)
      one = one - floorDiv(one, divisor->front().constant()) * divisor->front();
    return a.builder().extents(*dividends, a.dtype()).reshape(a.dims());
  }
  const Value rest = binary("rem", a, b);
  return select(maximum(equal(rest, 0.0), equal(less(rest, 0.0), less(b, 0.0))), rest, rest + b);
}

Value power(const Value& base, const Value& exponent) {
  if (exponent.isKnown() && exponent.isSingle()) {
    const double number = exponent.tensor().real(0);
    const Value x = base.withRank(exponent.rank());
    if (contains(std::array{1.0, 2.0, 3.0, 4.0}, number)) {
      Value result = x;
      for (int factors = 1; factors < number; ++factors) result = result * x;
      return result;
    }
    if (isFloat(x.dtype()) && number == 0.5) return x.op("sqrt");
    if (isFloat(x.dtype()) && number == -0.5) return 1 / x.op("sqrt");
    if (isFloat(x.dtype()) && number == -1) return 1 / x;
  }
  const DType dtype = base.dtype();
  const DType wide = isFloat(dtype) && exponent.dtype() == dtype ? dtype : DType::Float64;
  if (isFloat(dtype) || isFloat(exponent.dtype()))
    return binary("pow", base.cast(wide), exponent.cast(wide)).cast(dtype);
  // By squaring, since a double cannot hold every int64. Exponents from 64 on only overflow.
  Value result = base.like(1);
  Value square = base;
  for (int bit = 0; bit < 6; ++bit, square = square * square)
    result = select(equal(binary("and", exponent, 1 << bit), 0.0), result, result * square);
  const Value wrapsToZero = minimum(less(63, exponent), equal(binary("and", base, 1), 0.0));
  const Value vanishes =
      maximum(wrapsToZero, minimum(less(exponent, 0.0), less(1, base.op("abs"))));
  return select(maximum(vanishes, minimum(equal(base, 0.0), less(0.0, exponent))), 0.0, result);
}

Value leakyRelu(const Value& x, const Operand& slope) { return select(less(x, 0.0), x * slope, x); }

Value elu(const Value& x, double alpha) {
  return select(less(x, 0.0), (x.op("exp") - 1) * alpha, x);
}

Value softplus(const Value& x) {
  // log(1 + e), times e over what the sum kept of it.
  const Value e = negate(x.op("abs")).op("exp");
  const Value sum = e + 1;
  return x.op("relu") + select(equal(sum, 1), e, sum.op("log") * (e / (sum - 1)));
}

Value hardSigmoid(const Value& x, double slope, double offset) {
  return clamp(x * slope + offset, 0.0, 1);
}

Value hardSwish(const Value& x) { return x * hardSigmoid(x, 1.0 / 6, 0.5); }

Value geluByTanh(const Value& x) {
  // 0.5 * (1 + tanh(y)) is sigmoid(2 * y).
  const double linear = 2 * std::sqrt(2 / std::numbers::pi);
  return x * ((x * x * (linear * 0.044715) + linear) * x).op("sigmoid");
}

Value softmax(const Value& x, const Shape& axes) { return x.reduce("softmax", axes); }

Value logSoftmax(const Value& x, const Shape& axes) {
  const Value centred = x - x.reduce("reduce_max", axes);
  return centred - centred.op("exp").reduce("reduce_sum", axes).op("log");
}

Value standardize(const Value& x, const Shape& axes, double epsilon) {
  return x.op("layer_norm", {x.like(1), x.like(0), x.like(epsilon)},
              {{"axes", normalizeAxes(axes, x.rank())}});
}

Value reduceAnyType(const Value& x, std::string_view op, const Shape& axes, bool keep) {
  const DType dtype = x.dtype();
  if (op == "reduce_mean" && !isFloat(dtype)) return meanOfIntegers(x, axes, keep);
  return x.cast(dtype == DType::Bool ? DType::UInt8 : dtype).reduce(op, axes, keep).cast(dtype);
}

Value localResponseNorm(const Value& x, int64_t before, int64_t after, double bias, double alpha,
                        double beta) {
  before = std::min(before, x.extent(-1));
  after = std::min(after, x.extent(-1));
  const Value squares = (x * x).pad(-1, before, after, x.like(0));
  Value sum = squares.slice(-1, 0, x.extent(-1));
  for (int64_t tap = 1; tap <= before + after; ++tap)
    sum = sum + squares.slice(-1, tap, x.extent(-1));
  return x * ((sum * alpha + bias).op("log") * -beta).op("exp");
}

}  // namespace hone
