#pragma once

#include <cstdint>
#include <string_view>

namespace hone {

/// Integers wrap, and dividing one by zero gives zero. A float cast to an integer saturates, with
/// NaN as zero. Min and Max keep a NaN in their first operand and ignore one in their second.
/// Float sums may be reordered and fused with products; Exp may flush results below 2e-38.
/// Float16 is only moved and cast.
enum class ScalarOp : uint8_t {
  Add,
  Sub,
  Mul,
  Div,
  Rem,  ///< Has the sign of the dividend.
  Min,
  Max,
  Equal,
  Less,
  LessEqual,
  And,
  Or,
  Xor,
  ShiftLeft,  ///< Shifts read their amount as unsigned, and may shift every bit out.
  ShiftRight,
  MulHigh,     ///< `(a * b + 2^30) >> 31` on int32: the product of two fixed-point numbers.
  DotPairs,    ///< The int32 sum of the products of the signed halves of two words.
  DotQuads,    ///< The same for quarters, which are unsigned in an unsigned word.
  DotOctets,   ///< The same for the bytes of 64-bit words.
  DotBfloats,  ///< The float32 sum of the products of the bfloat16 in two words.
  DotHalves,   ///< The same for float16. Up to 32 such sums may be added up in float16.
  Nearest,   ///< The int32 that is nearest to a float32 below 2^22 in size. Of another, any int32.
  ToBfloat,  ///< The uint16 that holds the bfloat16 nearest to a float32.
  FromBfloat,
  ToHalf,  ///< The uint16 that holds the float16 nearest to a float32.
  FromHalf,
  ApproxExp,  ///< On float32, these three may err by 2e-4.
  ApproxErf,
  ApproxTanh,
  Abs,
  Floor,
  RoundEven,
  RoundAway,
  Sqrt,
  Exp,
  Log,
  Erf,
  Tanh,
  Pow,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,
  Select,
  Cast,
  Bitcast,
};

struct ScalarOpInfo {
  std::string_view name;
  int instructions = 1;  ///< Roughly, for one vector.
  /// What an operation on one float computes. Unless it is approximate, the C library has it as
  /// `name`.
  double (*function)(double) = nullptr;
};

const ScalarOpInfo& info(ScalarOp op);

inline std::string_view nameOf(ScalarOp op) { return info(op).name; }

/// Whether `op` costs many cycles, so that its result is worth keeping.
inline bool isCostly(ScalarOp op) { return info(op).instructions >= 8; }

inline bool isDot(ScalarOp op) { return op >= ScalarOp::DotPairs && op <= ScalarOp::DotHalves; }

}  // namespace hone
