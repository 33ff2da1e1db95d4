#pragma once

#include <cmath>
#include <cstdint>

namespace hone {

/// An IEEE binary16 number. GCC 12 has no such C++ type on Arm.
class Half {
 public:
  Half() = default;

  /// Rounds to nearest, with ties to even.
  explicit Half(double value) : bits_(std::signbit(value) ? kSign : 0) {
    const double size = std::abs(value);
    if (std::isnan(value) || size >= 0x1p16) {
      bits_ |= std::isnan(value) ? kInfinity | kQuiet : kInfinity;
      return;
    }
    // The significand's leading one, or a carry out of it, adds to the exponent.
    const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
    bits_ |= ((exponent + 14) << 10) + std::lrint(std::ldexp(size, 10 - exponent));
  }

  operator double() const {
    const int exponent = (bits_ & kInfinity) >> 10;
    const int fraction = bits_ & 0x3ff;
    const double size = exponent == 0    ? fraction * 0x1p-24
                        : exponent == 31 ? (fraction == 0 ? HUGE_VAL : NAN)
                                         : (fraction + 0x400) * 0x1p-25 * (1 << exponent);
    return (bits_ & kSign) != 0 ? -size : size;
  }

 private:
  static constexpr uint16_t kSign = 0x8000;
  static constexpr uint16_t kInfinity = 0x7c00;
  static constexpr uint16_t kQuiet = 0x200;

  uint16_t bits_ = 0;
};

}  // namespace hone
