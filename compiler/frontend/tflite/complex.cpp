#include "compiler/frontend/tflite/complex.h"

#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/shapes.h"

namespace hone {

Value asPairs(const Value& numbers) {
  return stack({realPart(numbers), imaginaryPart(numbers)}, -1);
}

Value fromPairs(const Value& pairs) {
  const auto bitsOf = [&](int part) { return fromReal(pairs.slice(-1, part, 1).squeeze(-1)); };
  return binary("or", bitsOf(0), binary("shift_left", bitsOf(1), 32));
}

Value fromReal(const Value& real) { return bitcast(real, DType::UInt32).cast(DType::Int64); }

Value realPart(const Value& numbers) { return bitcast(numbers.cast(DType::Int32), DType::Float32); }

Value imaginaryPart(const Value& numbers) { return realPart(binary("shift_right", numbers, 32)); }

}  // namespace hone
