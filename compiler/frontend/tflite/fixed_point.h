#pragma once

// The integer arithmetic of TFLite's reference kernels. To be exact to the bit, each converter also
// derives its real multipliers in the precision, float or double, in which TFLite does.

#include "compiler/frontend/tflite/node.h"

namespace hone {

void requireBytes(const TfliteOperand& operand);
/// Lets int16 pass too.
void requireQuantized(const TfliteOperand& operand);

/// A real number as `significand * 2^(shift - 31)`.
struct Multiplier {
  Multiplier(double real);
  Multiplier(int32_t significand, int shift)
      : significand(significand), shift(shift), saturates(shift > kLongestShift) {}

  static constexpr int kLongestShift = 30;

  int32_t significand = 0;
  int shift = 0;
  bool saturates =
      false;  ///< Where TFLite's arithmetic is undefined, a product that overflows saturates.
};

/// `value * multiplier` with TFLite's two roundings, at compile time.
int32_t scaled(int32_t value, int32_t significand, int shift);

/// The same at run time, for int32 values, by one multiplier or by one for each column.
Value rescale(const Value& x, const std::vector<Multiplier>& multipliers);

/// `floor(log2(x))` of positive int32 values.
Value highestBit(const Value& x);

/// An operand's integers as int32, less their zero point.
Value centred(const TfliteOperand& operand);

/// What an activation leaves of the integers of a result.
struct QuantizedRange {
  QuantizedRange(const TfliteOperand& result, float low, float high);
  QuantizedRange(const TfliteOperand& result, tfl::Activation activation = tfl::Activation::NONE);

  Value clampAndNarrow(const Value& x) const { return clamp(x, lowest, highest).cast(dtype); }

  DType dtype;
  double zero;
  double lowest;
  double highest;
};

/// Rescales into a result's bytes.
Value requantize(const Value& x, const std::vector<Multiplier>& multipliers,
                 const QuantizedRange& range);

/// What every int8 composite says: the zero points of the first two inputs and of the result, the
/// range of the result, and its multipliers.
Attrs quantizationAttrs(const TfliteNode& node, const QuantizedRange& range,
                        const std::vector<Multiplier>& multipliers);

/// `result` as a composite of the node's inputs if it is int8, which is all that libraries take.
Value markInt8(const TfliteNode& node, const Value& result, const std::string& name, Attrs attrs);

/// A function of one byte as a table. `function` takes the byte less its zero point, and gives the
/// result less its own.
Value tabulate(const TfliteOperand& operand, const TfliteOperand& result,
               const std::function<double(int32_t)>& function);

}  // namespace hone
