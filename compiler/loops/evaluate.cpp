#include "compiler/loops/evaluate.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <functional>

#include "compiler/loops/micro_kernel.h"
#include "compiler/support/error.h"
#include "compiler/support/half.h"

namespace hone {
namespace {

using enum ScalarOp;

int64_t saturateTo(DType type, double value) {
  if (type == DType::Bool) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  if (type == DType::UInt64)
    return value >= 0x1p64 ? -1 : static_cast<int64_t>(static_cast<uint64_t>(std::max(value, 0.0)));
  if (value <= static_cast<double>(lowestInteger(type))) return lowestInteger(type);
  if (value >= static_cast<double>(highestInteger(type))) return highestInteger(type);
  return static_cast<int64_t>(value);
}

/// Part `position` of a word of `type` that is cut into `parts`.
int64_t partOf(int64_t word, DType type, int parts, int position) {
  const int bits = 8 * info(type).bytes / parts;
  const uint64_t top = static_cast<uint64_t>(word) << (64 - bits * (position + 1));
  return info(type).kind == 'u' ? static_cast<int64_t>(top >> (64 - bits))
                                : static_cast<int64_t>(top) >> (64 - bits);
}

int64_t dot(Signature types, int parts, int64_t a, int64_t b) {
  int64_t sum = 0;
  for (int i = 0; i < parts; ++i)
    sum += partOf(a, types.first, parts, i) * partOf(b, types.last, parts, i);
  return sum;
}

/// `Integer` is uint64_t for that type, and int64_t for all others. The result is not wrapped yet.
template <class Integer>
uint64_t applyToIntegers(ScalarOp op, Signature types, Integer a, Integer b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool negates = std::is_signed_v<Integer> && y == UINT64_MAX;
  switch (op) {
    case Add:
      return x + y;
    case Sub:
      return x - y;
    case Mul:
      return x * y;
    case Div:
      return b == 0 ? 0 : negates ? -x : a / b;
    case Rem:
      return b == 0 || negates ? 0 : a % b;
    case Min:
      return std::min(a, b);
    case Max:
      return std::max(a, b);
    case Equal:
      return a == b;
    case Less:
      return a < b;
    case LessEqual:
      return a <= b;
    case And:
      return x & y;
    case Or:
      return x | y;
    case Xor:
      return x ^ y;
    case ShiftLeft:
      return y < 64 ? x << y : 0;
    case ShiftRight:
      return y < 64 ? a >> y : a >> 63 >> 1;
    case MulHigh:
      return (a * b + (1 << 30)) >> 31;
    case DotPairs:
    case DotQuads:
    case DotOctets:
      return dot(types, termsOfWord(op, types.first), a, b);
    case Abs:
      return std::max<Integer>(a, 0) == a ? x : -x;
    default:
      invariant(op == Cast, "a float function is applied to integers");
      return x;
  }
}

/// Halves round away from zero.
int64_t bfloatNearest(double value) {
  constexpr int64_t kNan = 0x7fc0;
  if (std::isnan(value)) return kNan;
  return (std::bit_cast<uint32_t>(static_cast<float>(value)) + 0x8000) >> 16;
}

/// Of the low half of `bits`.
double valueOfBfloat(int64_t bits) {
  return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
}

double valueOfHalf(int64_t bits) { return std::bit_cast<Half>(static_cast<uint16_t>(bits)); }

void applyToNarrowFloats(ScalarOp op, DType word, const Run& a, const Run& b, Run& out,
                         int length) {
  const auto valueOf = op == FromBfloat || op == DotBfloats ? valueOfBfloat : valueOfHalf;
  const int bits = 8 * info(word).bytes;
  for (int i = 0; i < length; ++i) {
    out.reals[i] = isDot(op) ? 0 : valueOf(a.integers[i]);
    for (int shift = 0; isDot(op) && shift < bits; shift += 16)
      out.reals[i] += valueOf(a.integers[i] >> shift) * valueOf(b.integers[i] >> shift);
  }
}

void applyToReals(ScalarOp op, DType type, const Run& a, const Run& b, Run& out, int length) {
  const auto real = [&](auto function) {
    for (int i = 0; i < length; ++i) out.reals[i] = function(a.reals[i], b.reals[i]);
  };
  const auto integer = [&](auto function) {
    for (int i = 0; i < length; ++i) out.integers[i] = function(a.reals[i], b.reals[i]);
  };
  if (const auto function = info(op).function)
    return real([&](double x, double) { return function(x); });
  switch (op) {
    case Add:
      return real(std::plus());
    case Sub:
      return real(std::minus());
    case Mul:
      return real(std::multiplies());
    case Div:
      return real(std::divides());
    case Rem:
      return real([](double x, double y) { return std::fmod(x, y); });
    case Pow:
      return real([](double x, double y) { return std::pow(x, y); });
    case Min:
      return real([](double x, double y) { return y < x ? y : x; });
    case Max:
      return real([](double x, double y) { return y > x ? y : x; });
    case Equal:
      return integer(std::equal_to());
    case Less:
      return integer(std::less());
    case LessEqual:
      return integer(std::less_equal());
    case Nearest:
      return integer([](double x, double) { return static_cast<int32_t>(std::lrint(x)); });
    case ToBfloat:
      return integer([](double x, double) { return bfloatNearest(x); });
    case ToHalf:
      return integer(
          [](double x, double) { return std::bit_cast<uint16_t>(Half(static_cast<float>(x))); });
    default:
      invariant(op == Cast, "an integer function is applied to floats");
      if (isFloat(type)) return real([&](double x, double) { return roundTo(type, x); });
      return integer([&](double x, double) { return saturateTo(type, x); });
  }
}

void reinterpret(Signature types, const Run& from, Run& to, int length) {
  for (int i = 0; i < length; ++i) {
    auto bits = static_cast<uint64_t>(from.integers[i]);
    withStorageType(types.first, [&]<class T>(T stored) {
      if constexpr (!std::is_integral_v<T>) {
        stored = static_cast<T>(from.reals[i]);
        std::memcpy(&bits, &stored, sizeof stored);
      }
    });
    withStorageType(types.result, [&]<class T>(T stored) {
      std::memcpy(static_cast<void*>(&stored), &bits, sizeof stored);
      if constexpr (std::is_integral_v<T>) {
        to.integers[i] = +stored;
      } else {
        to.reals[i] = stored;
      }
    });
  }
}

template <class Integer>
void applyToRun(ScalarOp op, Signature types, const Run& a, const Run& b, Run& out, int length) {
  withStorageType(types.result, [&]<class T>(T) {
    const auto each = [&]([[maybe_unused]] auto function) {
      for (int i = 0; i < length; ++i) {
        const auto x = static_cast<Integer>(a.integers[i]);
        if constexpr (std::is_integral_v<T>) {
          out.integers[i] = +static_cast<T>(function(x, static_cast<Integer>(b.integers[i])));
        } else {
          out.reals[i] = static_cast<T>(x);
        }
      }
    };
    // The terms of a convolution get loops of their own, which the compiler vectorizes.
    if (op == Add) return each([](uint64_t x, uint64_t y) { return x + y; });
    if (op == Mul) return each([](uint64_t x, uint64_t y) { return x * y; });
    if (op != Cast)
      return each([&](Integer x, Integer y) { return applyToIntegers(op, types, x, y); });
    each([&](Integer x, Integer) -> uint64_t { return types.result == DType::Bool ? x != 0 : x; });
  });
}

}  // namespace

int64_t wrapTo(DType type, uint64_t bits) {
  return withStorageType(type, [&]<class T>(T) { return int64_t(static_cast<T>(bits)); });
}

void applyOp(ScalarOp op, Signature types, const Run& a, const Run& b, Run& out, int length) {
  if (op == Bitcast) return reinterpret(types, a, out, length);
  if (op == FromBfloat || op == FromHalf || op == DotBfloats || op == DotHalves)
    return applyToNarrowFloats(op, types.first, a, b, out, length);
  if (isFloat(types.first)) return applyToReals(op, types.result, a, b, out, length);
  if (types.first == DType::UInt64) return applyToRun<uint64_t>(op, types, a, b, out, length);
  applyToRun<int64_t>(op, types, a, b, out, length);
}

}  // namespace hone
