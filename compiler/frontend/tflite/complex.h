#pragma once

// A complex64 is an int64 with the same bytes, so that whatever moves elements moves it whole.

#include "compiler/ops/value.h"

namespace hone {

/// As float32, with a new last axis for the real and the imaginary part.
Value asPairs(const Value& numbers);
Value fromPairs(const Value& pairs);
Value fromReal(const Value& real);

Value realPart(const Value& numbers);
Value imaginaryPart(const Value& numbers);

}  // namespace hone
