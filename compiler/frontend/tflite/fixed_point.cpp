#include "compiler/frontend/tflite/fixed_point.h"

#include <gemmlowp/fixedpoint/fixedpoint.h>

#include "compiler/frontend/compose/math.h"

namespace hone {
namespace {

/// `x * all + offset`. A negative half rounds away from zero, which takes two more steps, so
/// it may round either way where the caller will discard negative products.
Value multiply(Value x, const std::vector<Multiplier>& all, int64_t offset, bool negativesCount) {
  const auto each = [&](const auto& valueOf) {
    Shape values;
    for (const Multiplier& one : all)
      values.push_back(valueOf(one.significand,
                               int64_t{std::clamp(one.shift, 0, Multiplier::kLongestShift)},
                               int64_t{std::max(-one.shift, 0)}));
    return x.builder()
        .integers(values, DType::Int32)
        .reshape(all.size() == 1 ? Shape{} : Shape{count(all)});
  };
  const auto [least, most] = std::ranges::minmax(all, {}, &Multiplier::shift);
  if (std::ranges::any_of(all, &Multiplier::saturates)) {
    const Value limit = each([](int64_t, int64_t left, int64_t) {
      return left > 0 ? 1 << (Multiplier::kLongestShift - left) : INT32_MAX;
    });
    x = clamp(x, limit * -1, limit);
  }
  if (most.shift > 0)
    x = binary("shift_left", x, each([](int64_t, int64_t left, int64_t) { return left; }));
  x = binary("mul_high", x,
             each([](int64_t significand, int64_t, int64_t) { return significand; }));
  if (negativesCount && least.shift < 0) {
    const Value sign = binary("shift_right", x, 31);
    x = x + (most.shift < 0 ? sign : binary("and", sign, each([](int64_t, int64_t, int64_t right) {
                                              return right > 0 ? -1 : 0;
                                            })));
  }
  // The offset rides along with the rounding, where that cannot overflow.
  const int64_t early = least.shift >= -20 && most.shift < 0 ? offset : 0;
  if (least.shift < 0) {
    x = binary("shift_right", x + each([&](int64_t, int64_t, int64_t right) {
                                return ((2 * early + 1) << right) >> 1;
                              }),
               each([](int64_t, int64_t, int64_t right) { return right; }));
  }
  return early == offset ? x : x + static_cast<double>(offset);
}

}  // namespace

void requireBytes(const TfliteOperand& operand) {
  require(info(operand.dtype).bytes == 1 && operand.quantization,
          "it takes only int8 and uint8 activations, not {}; convert the model with int8 ones",
          info(operand.dtype).name);
}

void requireQuantized(const TfliteOperand& operand) {
  if (operand.dtype != DType::Int16 || !operand.quantization) requireBytes(operand);
}

Multiplier::Multiplier(double real) {
  // Scales that are multiplied as floats may overflow.
  real = std::isnan(real) ? 0 : std::clamp(real, -0x1p127, 0x1p127);
  int64_t fixed = std::llround(std::ldexp(std::frexp(real, &shift), 31));
  if (fixed > INT32_MAX) {
    fixed /= 2;
    ++shift;
  }
  significand = shift < -31 ? 0 : static_cast<int32_t>(fixed);
  if (significand == 0) shift = 0;
  saturates = shift > kLongestShift;
}

int32_t scaled(int32_t value, int32_t significand, int shift) {
  const int64_t wide = int64_t{value} * (int64_t{1} << std::clamp(shift, 0, 31));
  const int32_t product = gemmlowp::SaturatingRoundingDoublingHighMul(
      static_cast<int32_t>(std::clamp<int64_t>(wide, INT32_MIN, INT32_MAX)), significand);
  return gemmlowp::RoundingDivideByPOT(product, std::clamp(-shift, 0, 31));
}

Value rescale(const Value& x, const std::vector<Multiplier>& multipliers) {
  return multiply(x, multipliers, 0, true);
}

/// The exponent of the same number as a double.
Value highestBit(const Value& x) {
  const Value bits = bitcast(x.cast(DType::Float64), DType::Int64);
  return binary("shift_right", bits, 52).cast(DType::Int32) - 1023;
}

Value centred(const TfliteOperand& operand) {
  requireQuantized(operand);
  return operand.value.cast(DType::Int32) - operand.quantization.zero();
}

QuantizedRange::QuantizedRange(const TfliteOperand& result, float low, float high)
    : dtype(result.dtype) {
  requireQuantized(result);
  zero = result.quantization.zero();
  const auto quantized = [&](float real) {
    return std::clamp<double>(zero + std::round(real / result.quantization.scale()),
                              static_cast<double>(lowestInteger(dtype)),
                              static_cast<double>(highestInteger(dtype)));
  };
  lowest = quantized(low);
  highest = quantized(high);
}

QuantizedRange::QuantizedRange(const TfliteOperand& result, tfl::Activation activation)
    : QuantizedRange(result,
                     activation == tfl::Activation::NONE           ? -HUGE_VALF
                     : activation == tfl::Activation::RELU_N1_TO_1 ? -1
                                                                   : 0,
                     activation == tfl::Activation::RELU6          ? 6
                     : activation == tfl::Activation::RELU_N1_TO_1 ? 1
                                                                   : HUGE_VALF) {
  require(activation >= tfl::Activation::NONE && activation <= tfl::Activation::RELU6,
          ErrorKind::Unsupported, "fused activation {} is not supported",
          static_cast<int>(activation));
}

Value requantize(const Value& x, const std::vector<Multiplier>& multipliers,
                 const QuantizedRange& range) {
  return range.clampAndNarrow(
      multiply(x, multipliers, static_cast<int64_t>(range.zero), range.lowest < range.zero));
}

Attrs quantizationAttrs(const TfliteNode& node, const QuantizedRange& range,
                        const std::vector<Multiplier>& multipliers) {
  const auto zeroOf = [&](int position) {
    return node.has(position) && node.input(position).quantization
               ? node.input(position).quantization.zeros[0]
               : 0;
  };
  Attrs attrs{{"zeros", {zeroOf(0), zeroOf(1), static_cast<int64_t>(range.zero)}},
              {"range", {static_cast<int64_t>(range.lowest), static_cast<int64_t>(range.highest)}}};
  for (const Multiplier& one : multipliers) {
    attrs["multipliers"].push_back(one.significand);
    attrs["shifts"].push_back(one.shift);
  }
  return attrs;
}

Value markInt8(const TfliteNode& node, const Value& result, const std::string& name, Attrs attrs) {
  const auto shifts = attrs.find("shifts");
  const bool isExtreme =
      shifts != attrs.end() && std::ranges::max(shifts->second) > Multiplier::kLongestShift;
  if (result.dtype() != DType::Int8 || isExtreme) return result;
  Values operands(node.inputs.size());
  std::ranges::transform(node.inputs, operands.begin(), &TfliteOperand::value);
  return asComposite(result, name, operands, std::move(attrs));
}

Value tabulate(const TfliteOperand& operand, const TfliteOperand& result,
               const std::function<double(int32_t)>& function) {
  requireBytes(operand);
  const QuantizedRange range(result);
  Shape table(256);
  for (int64_t byte = lowestInteger(operand.dtype); byte <= highestInteger(operand.dtype); ++byte) {
    const double exact =
        function(static_cast<int32_t>(static_cast<double>(byte) - operand.quantization.zero())) +
        range.zero;
    table[byte & 0xff] =
        static_cast<int64_t>(std::min(range.highest, std::max(range.lowest, exact)));
  }
  return operand.value.builder()
      .integers(table, result.dtype)
      .gather(0, operand.value.cast(DType::UInt8).cast(DType::Int32));
}

}  // namespace hone
