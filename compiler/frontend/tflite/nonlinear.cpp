#include "compiler/frontend/tflite/nonlinear.h"

#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <numbers>

#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/tflite/fixed_point.h"
#include "compiler/frontend/tflite/short_tables.h"

namespace hone {
namespace {

template <int kIntegerBits>
using Fixed = gemmlowp::FixedPoint<int32_t, kIntegerBits>;

constexpr int kDistanceBits = 5;  // Before the point.

Multiplier distanceMultiplier(double scale) {
  require(scale * 0x1p26 > 1, "beta times the input's scale is {}, which is too small", scale);
  return std::min(scale * 0x1p26, 0x1p31 - 1);
}

/// Beyond this distance from a row's maximum, a term counts as zero.
int64_t radiusOf(const Multiplier& multiplier) {
  return (int64_t{31} << (31 - kDistanceBits)) >> multiplier.shift;
}

/// `exp(-distance * scale)` for each distance, with 31 bits of fraction.
Shape exponentials(const Multiplier& multiplier) {
  Shape table(256);
  for (int distance = 0; distance < count(table) && distance <= radiusOf(multiplier); ++distance) {
    const auto argument =
        Fixed<kDistanceBits>::FromRaw(scaled(-distance, multiplier.significand, multiplier.shift));
    table[distance] = gemmlowp::exp_on_negative_values(argument).raw();
  }
  return table;
}

Value saturatingShiftLeft(const Value& x, int bits) {
  return clamp(x.cast(DType::Int64) * (1 << bits), INT32_MIN, INT32_MAX).cast(DType::Int32);
}

/// `1 / (2 * half)` for a `half` from 0.5 to 1, by three Newton steps from 48/17 - 32/17 * half.
Value reciprocal(const Value& half) {
  constexpr double kOne = 1 << 29;
  Value estimate =
      binary("mul_high", half, std::round(-32 * kOne / 17)) + std::round(48 * kOne / 17);
  for (int step = 0; step < 3; ++step)
    estimate =
        estimate + saturatingShiftLeft(
                       binary("mul_high", estimate, kOne - binary("mul_high", half, estimate)), 2);
  return saturatingShiftLeft(estimate, 1);
}

struct ShortMultiplier {
  explicit ShortMultiplier(float real) {
    const Multiplier precise(real);
    significand = static_cast<int16_t>(
        std::min<int64_t>((precise.significand + int64_t{0x8000}) >> 16, INT16_MAX));
    shift = precise.shift;
  }

  int16_t times(int16_t value) const {
    return gemmlowp::SaturatingRoundingDoublingHighMul(value, significand);
  }

  int16_t significand;
  int shift;
};

int16_t shiftedLeft(int16_t value, int bits) {
  return static_cast<int16_t>(
      std::clamp<int64_t>(int64_t{value} << std::min(bits, 16), INT16_MIN, INT16_MAX));
}

/// `x * 2^bits / sqrt(square)`. The root takes five Newton steps, with three integer bits, on the
/// square brought between 1/4 and 1.
Value overRoot(const Value& x, const Value& square, int bits) {
  constexpr double kOne = 1 << 28;
  const auto times = [](const Operand& a, const Operand& b) { return binary("mul_high", a, b); };
  const Value pairs = binary("shift_right", 28 - highestBit(maximum(square, 1)), 1);
  const Value normal = binary("shift_right", binary("shift_left", square, maximum(pairs * 2, 0.0)),
                              maximum(pairs * -2, 0.0) + 1);
  const Value half = binary("shift_right", normal + 1, 1);
  Value estimate = square.like(kOne);
  for (int step = 0; step < 5; ++step) {
    const Value cube = saturatingShiftLeft(times(times(estimate, estimate), estimate), 6);
    estimate = saturatingShiftLeft(times(estimate, 1.5 * kOne) - times(half, cube), 3);
  }
  const Value root = binary("shift_left", times(estimate, std::round(std::numbers::sqrt2 * 0x1p30)),
                            maximum(pairs - 11, 0.0));
  const Value isOne = lessEqual(square, 1);
  const Value shift = select(isOne, 0.0, minimum(pairs - 11, 0.0)) + bits;
  const Value product =
      times(binary("shift_left", x, maximum(shift, 0.0)), select(isOne, INT32_MAX, root));
  const Value right = maximum(shift * -1, 0.0);
  const Value nudge = binary("shift_left", 1, right - 1) + binary("shift_right", product, 31);
  return select(less(shift, 0.0), binary("shift_right", product + nudge, right), product);
}

}  // namespace

Value quantizedSoftmax(const TfliteNode& node) {
  if (node[0].dtype() == DType::Int16) return shortSoftmax(node);
  const QuantizedRange range(node.output());
  requireBytes(node.input(0));
  const double scale =
      double{node.options<tfl::Softmax>().beta()} * node.input(0).quantization.scale();
  const Value distances =
      node[0].reduce("reduce_max", {-1}).cast(DType::Int32) - node[0].cast(DType::Int32);
  const Multiplier multiplier = distanceMultiplier(scale);
  Shape table = exponentials(multiplier);
  const Value terms = node.builder.integers(table, DType::Int32).gather(0, distances);
  // The sum has 12 integer bits, and is at least 1.
  for (int64_t& term : table) term = gemmlowp::RoundingDivideByPOT(static_cast<int32_t>(term), 12);
  const Value sum =
      node.builder.integers(table, DType::Int32).gather(0, distances).reduce("reduce_sum", {-1});
  const Value bitsOverOne = highestBit(sum) - 19;
  const Value shares =
      binary("mul_high", reciprocal(binary("shift_left", sum, 11 - bitsOverOne)), terms);
  // Shifted in two steps, so that rounding cannot overflow.
  const Value result = binary(
      "shift_right",
      binary("shift_right", shares, bitsOverOne + (30 - 8 * info(range.dtype).bytes)) + 1, 1);
  Attrs attrs = quantizationAttrs(node, range, {multiplier});
  attrs["radius"] = {radiusOf(multiplier)};
  return markInt8(node, range.clampAndNarrow(result + range.lowest), "qnn.softmax",
                  std::move(attrs));
}

Value quantizedHardSwish(const TfliteNode& node) {
  const float fineScale = node.input(0).quantization.scale() / 128;
  const ShortMultiplier toOutput(fineScale / node.output().quantization.scale());
  const ShortMultiplier toGate(fineScale / (3.0F / 32768));
  require(toOutput.shift <= 0, "the output's scale is too small for the input's");
  return tabulate(node.input(0), node.output(), [&](int32_t value) {
    const auto fine = static_cast<int16_t>(value * 128);
    const int32_t gate =
        toGate.shift > 0
            ? shiftedLeft(toGate.times(shiftedLeft(fine, toGate.shift - 1)), 1)
            : gemmlowp::RoundingDivideByPOT<int32_t>(toGate.times(fine), -toGate.shift);
    return gemmlowp::RoundingDivideByPOT(((gate + 32768) >> 1) * toOutput.times(fine) / 32768,
                                         -toOutput.shift);
  });
}

Value quantizedRsqrt(const TfliteNode& node) {
  if (node[0].dtype() == DType::Int16) {
    const float largest = node.output().quantization.scale() * INT16_MAX;
    return tabulateShorts(node, [&](float x) { return x <= 0 ? largest : 1 / std::sqrt(x); });
  }
  const Multiplier multiplier(
      1.0 / (std::sqrt(node.input(0).quantization.scale()) * node.output().quantization.scale()));
  const Value squares = node.builder.iota(256, DType::Int32);
  const Tensor roots = overRoot(squares.like(1), squares, 20).tensor();
  return tabulate(node.input(0), node.output(), [&](int32_t value) {
    return value <= 0 ? INT32_MAX
                      : scaled(roots.data<int32_t>()[value], multiplier.significand,
                               multiplier.shift - 20);
  });
}

Value quantizedL2Norm(const TfliteNode& node) {
  const Value x = centred(node.input(0));
  const Value squares = (x * x).reduce("reduce_sum", {-1});
  const Value result = node[0].dtype() == DType::Int8 ? overRoot(x, squares, 7)
                                                      : overRoot(x * 128, squares, 0) + 128;
  return QuantizedRange(node.output()).clampAndNarrow(result);
}

}  // namespace hone
