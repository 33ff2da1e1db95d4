#pragma once

// The 16-bit fixed-point functions of TFLite's integer LSTM, to the bit. They are computed, since a
// table of one takes 128 kB. Values are int32, within the range of an int16.

#include "compiler/ops/value.h"

namespace hone {

inline Value saturatedToShort(const Value& x) { return clamp(x, INT16_MIN, INT16_MAX); }

/// Divides by a power of two. A half rounds away from zero.
Value shiftedRight(const Value& x, int bits);

/// `x` has `integerBits` before its point, and the result none.
Value shortLogistic(const Value& x, int integerBits);
Value shortTanh(const Value& x, int integerBits);

}  // namespace hone
