#include "compiler/frontend/tflite/short_functions.h"

#include <cmath>

#include "compiler/frontend/compose/math.h"

namespace hone {
namespace {

constexpr int kShortFractionBits = 15;

/// The product of two numbers, of which one has no integer bits. A half rounds up.
Value shortProduct(const Value& a, const Operand& b) {
  return binary("shift_right", a * b + (1 << (kShortFractionBits - 1)), kShortFractionBits);
}

double shortConstant(double real, int integerBits = 0) {
  return std::round(std::ldexp(real, kShortFractionBits - integerBits));
}

/// For `x` from -1/4 to 0: five terms of the series around -1/8.
Value expOfAQuarter(const Value& x) {
  const Value offset = x + shortConstant(0.125);
  const Value square = shortProduct(offset, offset);
  const Value cube = shortProduct(square, offset);
  const Value quarterOfFourth = binary("shift_right", shortProduct(square, square) + 2, 2);
  const Value higherTerms = binary(
      "shift_right", shortProduct(quarterOfFourth + cube, shortConstant(1.0 / 3)) + square + 1, 1);
  const double atCentre = shortConstant(std::exp(-0.125));
  return minimum(shortProduct(offset + higherTerms, atCentre) + atCentre, INT16_MAX);
}

/// `exp(-size)` of a positive size. Each bit of its whole quarters contributes a constant factor.
Value expOfMinus(const Value& size, int integerBits) {
  constexpr int kLastFactor = 4;  // exp(-16) is zero already.
  const int fractionBits = kShortFractionBits - integerBits;
  const int quarter = 1 << (fractionBits - 2);
  const Value below = size - 1;
  Value result = expOfAQuarter((binary("and", below, quarter - 1) + 1) * -(1 << integerBits));
  for (int power = -2; power < std::min(integerBits, kLastFactor); ++power) {
    const Value scaled = shortProduct(result, shortConstant(std::exp(-std::ldexp(1, power))));
    result = select(equal(binary("and", below, 1 << (fractionBits + power)), 0.0), result, scaled);
  }
  if (integerBits <= kLastFactor) return result;
  return select(less(below, 1 << (fractionBits + kLastFactor)), result, 0.0);
}

/// `2 / (1 + x)` with two integer bits, for `x` from 0 to 1, by three Newton steps.
Value twoOverOnePlus(const Value& x) {
  constexpr int kIntegerBits = 2;
  const Value half = binary("shift_right", x + (1 << kShortFractionBits), 1);
  Value estimate = shortProduct(half, shortConstant(-32.0 / 17, kIntegerBits)) +
                   shortConstant(48.0 / 17, kIntegerBits);
  for (int step = 0; step < 3; ++step) {
    const Value shortfall = shortConstant(1, kIntegerBits) - shortProduct(half, estimate);
    estimate = estimate + shortProduct(estimate, shortfall) * (1 << kIntegerBits);
  }
  return estimate;
}

}  // namespace

Value shiftedRight(const Value& x, int bits) {
  return binary("shift_right", x + binary("shift_right", x, 31) + (1 << (bits - 1)), bits);
}

Value shortLogistic(const Value& x, int integerBits) {
  const Value ofSize = minimum(twoOverOnePlus(expOfMinus(x.op("abs"), integerBits)) * 2, INT16_MAX);
  return select(equal(x, 0.0), shortConstant(0.5),
                select(less(x, 0.0), INT16_MAX - ofSize, ofSize));
}

Value shortTanh(const Value& x, int integerBits) {
  // With one more integer bit, the same bits stand for twice the number.
  const Value quotient = twoOverOnePlus(expOfMinus(x.op("abs"), integerBits + 1));
  const Value ofSize = minimum((quotient - shortConstant(1, 2)) * 4, INT16_MAX);
  return ofSize * sign(x);
}

}  // namespace hone
