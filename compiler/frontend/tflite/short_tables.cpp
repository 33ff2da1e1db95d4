#include "compiler/frontend/tflite/short_tables.h"

#include <cmath>

#include "compiler/frontend/tflite/fixed_point.h"
#include "compiler/frontend/tflite/short_functions.h"

namespace hone {
namespace {

constexpr int kSegments = 512;
constexpr int kBitsInSegment = 7;

/// Each point is moved by half of the error in the middle of its segment. TFLite does this in
/// `Real`.
template <class Real>
Shape shortTable(const std::function<Real(Real)>& function, Real inputScale, Real inputZero,
                 Real outputScale) {
  const Real lowest = inputScale * (INT16_MIN - inputZero);
  const Real highest = inputScale * (INT16_MAX - inputZero);
  const Real step = (highest - lowest) / kSegments;
  const Real toSteps = 65536 / (outputScale * INT16_MAX - outputScale * INT16_MIN);
  // Far beyond any int16, and finite, so that the differences below are numbers.
  const auto at = [&](Real x) {
    return std::clamp<Real>(function(x) * toSteps, -0x1p100, 0x1p100);
  };
  const auto entry = [](Real value) {
    return std::isnan(value) ? 0
                             : static_cast<int64_t>(std::clamp<Real>(value, INT16_MIN, INT16_MAX));
  };
  Shape table;
  for (int i = 0; i < kSegments; ++i) {
    const Real start = lowest + static_cast<Real>(i) * step;
    const Real value = std::round(at(start));
    const Real between = std::round((at(lowest + static_cast<Real>(i + 1) * step) + value) / 2);
    table.push_back(entry(value - std::round((between - std::round(at(start + step / 2))) / 2)));
  }
  table.push_back(entry(std::round(at(highest))));
  return table;
}

/// From int32 values within the range of an int16, to the same.
Value interpolated(const Shape& table, const Value& x) {
  const Value points = x.builder().integers(table, DType::Int16);
  const Value segment = binary("shift_right", x, kBitsInSegment) + kSegments / 2.0;
  const Value start = points.gather(0, segment);
  const Value rise = (points.gather(0, segment + 1) - start).cast(DType::Int32);
  const Value part =
      rise * binary("and", x, (1 << kBitsInSegment) - 1) + (1 << (kBitsInSegment - 1));
  return (start.cast(DType::Int32) + binary("shift_right", part, kBitsInSegment))
      .cast(DType::Int16)
      .cast(DType::Int32);
}

}  // namespace

Value tabulateShorts(const TfliteNode& node, const std::function<float(float)>& function) {
  const Quantization& from = node.input(0).quantization;
  const Quantization& to = node.output().quantization;
  require(from.zero() == 0 && to.zero() == 0, "int16 activations need a zero point of 0");
  return interpolated(shortTable<float>(function, from.scale(), 0, to.scale()),
                      node[0].cast(DType::Int32))
      .cast(DType::Int16);
}

Value shortSoftmax(const TfliteNode& node) {
  // The first table spans the exponents from -10 to 0, and the second `1 / (1 + x)` from 0 to 1.
  constexpr double kStep = 1.0 / 65535;
  const auto asFloat = [](double scale) { return double{static_cast<float>(scale)}; };
  const Shape exponentials = shortTable<double>([](double x) { return std::exp(x); },
                                                asFloat(10 * kStep), INT16_MAX, asFloat(2 * kStep));
  const Shape reciprocals = shortTable<double>([](double x) { return 1 / (1 + x); }, asFloat(kStep),
                                               INT16_MIN, asFloat(2 * kStep));
  const float scale = node.input(0).quantization.scale() * node.options<tfl::Softmax>().beta();
  const Value below =
      node[0].cast(DType::Int32) - node[0].reduce("reduce_max", {-1}).cast(DType::Int32);
  Multiplier toTable(scale / (10 * kStep));
  toTable.saturates = toTable.shift > 0;
  const Value terms =
      interpolated(exponentials, saturatedToShort(rescale(below, {toTable}) + INT16_MAX));
  const Value sum = terms.reduce("reduce_sum", {-1});
  const Value bits = highestBit(sum);
  // The sum as a number from 1 to 2, with 16 bits of fraction.
  const Value normal =
      binary("shift_right", binary("shift_right", binary("shift_left", sum, 30 - bits), 13) + 1, 1);
  const Value inverse = interpolated(reciprocals, saturatedToShort(normal - (65536 + 32768)));
  const Value shares =
      binary("shift_right", binary("shift_right", terms * inverse, bits - 1) + 1, 1);
  return clamp(shares, 0.0, INT16_MAX).cast(DType::Int16);
}

}  // namespace hone
