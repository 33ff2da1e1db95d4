#include "compiler/frontend/tflite/shorts.h"

namespace hone {
namespace {

bool isShort(const TfliteOperand& operand) {
  return operand.dtype == DType::Int16 && operand.quantization;
}

/// Whether no int16 data can make an int32 sum overflow.
bool fitsInt32(const Value& weights, bool isConv) {
  if (!weights.isKnown()) return false;
  const Value sums =
      weights.cast(DType::Int64)
          .op("abs")
          .reduce("reduce_sum", isConv ? axisRange(0, weights.rank() - 1) : Shape{-2});
  return sums.isEmpty() || std::ranges::max(sums.tensor().integers()) <= INT32_MAX / -INT16_MIN;
}

}  // namespace

bool needsFloats(const std::string& type, const TfliteConverter& converter,
                 const TfliteNode& node) {
  static const std::vector<std::string> kTypes = split(
      "ELU EQUAL GREATER GREATER_EQUAL HARD_SWISH L2_NORMALIZATION LESS LESS_EQUAL LOGISTIC MEAN "
      "NOT_EQUAL PRELU SQUARED_DIFFERENCE SUM TANH",
      " ");
  return node.has(0) && isShort(node.input(0)) && (!converter.quantized || contains(kTypes, type));
}

Values throughFloats(const TfliteConversion& conversion, const TfliteNode& node) {
  TfliteNode inFloats = node;
  for (TfliteOperand& input : inFloats.inputs) {
    if (input.value && input.quantization) input = {input.real()};
  }
  for (TfliteOperand& output : inFloats.outputs) {
    if (output.quantization) output = {};
  }
  Values results = conversion(inFloats).values;
  for (int i = 0; i < std::min(count(results), count(node.outputs)); ++i) {
    const Quantization& to = node.outputs[i].quantization;
    if (!to) continue;
    results[i] = QuantizedRange(node.outputs[i])
                     .clampAndNarrow((results[i] / to.scale()).op("round_away") + to.zero());
  }
  return results;
}

Value shortProduct(std::string_view op, const Attrs& attrs, const Value& data,
                   const Value& weights) {
  const auto times = [&](const Value& part, const Value& factors) {
    return part.op(op, {factors}, attrs).cast(DType::Int64);
  };
  if (fitsInt32(weights, op == "conv")) return times(data, weights);
  // Each byte of the data has an int32 sum of its own, where that cannot overflow either.
  const Dims all = weights.dims();
  const Dim terms = op == "conv" ? Dims(all.begin(), all.end() - 1).product() : weights.dim(-2);
  if (weights.dtype() != DType::Int8 || terms.capacity() > INT32_MAX / (UINT8_MAX * -INT8_MIN))
    return times(data.cast(DType::Int64), weights.cast(DType::Int64));
  return times(binary("shift_right", data, 8).cast(DType::Int8), weights) * 256 +
         times(data.cast(DType::UInt8), weights);
}

/// TFLite keeps 16 bits of the multiplier here, so that the product fits.
Value requantizeWide(const Value& sums, const std::vector<Multiplier>& multipliers,
                     const QuantizedRange& range) {
  Shape factors;
  Shape shifts;
  for (const Multiplier& one : multipliers) {
    // From a few bits beyond the longest shift on, every sum but zero saturates.
    const int beyond = std::clamp(one.shift - 14, 0, 4);
    factors.push_back(std::min<int64_t>((one.significand + int64_t{0x8000}) >> 16, INT16_MAX)
                      << beyond);
    shifts.push_back(std::max(15 - one.shift, 1));
  }
  const Value shift = sums.builder().integers(shifts);
  const Value half = binary("shift_left", 1, shift - 1);
  return range.clampAndNarrow(
      binary("shift_right", sums * sums.builder().integers(factors) + half, shift) + range.zero);
}

}  // namespace hone
