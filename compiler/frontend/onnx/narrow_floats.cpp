#include "compiler/frontend/onnx/narrow_floats.h"

#include <cmath>
#include <map>

namespace hone {
namespace {

struct FloatFormat {
  enum class Specials : uint8_t { Ieee, NanAtTop, NanAtMinusZero };

  int exponentBits = 0;
  int fractionBits = 0;
  Specials specials = Specials::Ieee;

  int bits() const { return 1 + exponentBits + fractionBits; }

  float valueOf(int pattern) const {
    const int sign = 1 << (bits() - 1);
    const int size = pattern % sign;
    const int exponent = size >> fractionBits;
    const int fraction = size % (1 << fractionBits);
    const bool isTop = specials == Specials::Ieee && exponent == (1 << exponentBits) - 1;
    if ((isTop && fraction != 0) || (specials == Specials::NanAtTop && size == sign - 1) ||
        (specials == Specials::NanAtMinusZero && pattern == sign))
      return NAN;
    const int bias = (1 << (exponentBits - 1)) - (specials == Specials::NanAtMinusZero ? 0 : 1);
    const auto significand = static_cast<float>(fraction + (exponent > 0 ? 1 << fractionBits : 0));
    const float value =
        isTop ? HUGE_VALF : std::ldexp(significand, std::max(exponent, 1) - bias - fractionBits);
    return pattern >= sign ? -value : value;
  }
};

/// By ONNX's number: bfloat16, then float8 as e4m3fn, e4m3fnuz, e5m2 and e5m2fnuz.
const std::map<int, FloatFormat>& floatFormats() {
  using enum FloatFormat::Specials;
  static const std::map<int, FloatFormat> kFormats{{16, {8, 7, Ieee}},
                                                   {17, {4, 3, NanAtTop}},
                                                   {18, {4, 3, NanAtMinusZero}},
                                                   {19, {5, 2, Ieee}},
                                                   {20, {5, 2, NanAtMinusZero}}};
  return kFormats;
}

}  // namespace

std::optional<DType> bitsOfNarrowFloat(int onnxType) {
  const auto format = floatFormats().find(onnxType);
  if (format == floatFormats().end()) return std::nullopt;
  return format->second.bits() == 8 ? DType::UInt8 : DType::UInt16;
}

Tensor widenNarrowFloats(const Tensor& bits, int onnxType) {
  const FloatFormat& format = floatFormats().at(onnxType);
  std::vector<float> values(size_t{1} << format.bits());
  for (int pattern = 0; pattern < count(values); ++pattern)
    values[pattern] = format.valueOf(pattern);
  Tensor wide(bits.type().as(DType::Float32));
  for (int64_t i = 0, end = bits.type().elements(); i < end; ++i)
    wide.data<float>()[i] = values[bits.integer(i)];
  return wide;
}

}  // namespace hone
