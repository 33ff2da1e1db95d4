#pragma once

// Elementwise functions and normalizations that both formats have, in core operators.

#include "compiler/ops/value.h"

namespace hone {

inline Value logicalNot(const Value& x) { return equal(x, 0.0); }
inline Value isNan(const Value& x) { return logicalNot(equal(x, x)); }
inline Value negate(const Value& x) { return x * -1; }
inline Value ceiling(const Value& x) { return negate(negate(x).op("floor")); }
inline Value bitcast(const Value& x, DType to) {
  return x.op("bitcast", {}, {{"to", {static_cast<int64_t>(to)}}});
}

Value sign(const Value& x);
/// "min" or "max", with a NaN in either operand as the result.
Value extremum(std::string_view op, const Value& a, const Value& b);
/// The remainder that has the sign of the divisor.
Value floorRemainder(const Value& a, const Value& b);
/// In the type of `base`.
Value power(const Value& base, const Value& exponent);

Value leakyRelu(const Value& x, const Operand& slope);
Value elu(const Value& x, double alpha);
Value softplus(const Value& x);
Value hardSigmoid(const Value& x, double slope, double offset);
Value hardSwish(const Value& x);
Value geluByTanh(const Value& x);

Value softmax(const Value& x, const Shape& axes);
Value logSoftmax(const Value& x, const Shape& axes);
/// Zero mean and unit variance over `axes`.
Value standardize(const Value& x, const Shape& axes, double epsilon);

/// As Value::reduce(), for bool too.
Value reduceAnyType(const Value& x, std::string_view op, const Shape& axes, bool keep);

/// `x / (bias + alpha * s)^beta`, where `s` sums the squares of a window along the last axis.
Value localResponseNorm(const Value& x, int64_t before, int64_t after, double bias, double alpha,
                        double beta);

}  // namespace hone
