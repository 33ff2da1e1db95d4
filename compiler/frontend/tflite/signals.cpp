// Fourier transforms, complex numbers and random numbers.

#include "compiler/frontend/compose/extents.h"
#include "compiler/frontend/compose/fourier.h"
#include "compiler/frontend/compose/random.h"
#include "compiler/frontend/tflite/complex.h"
#include "compiler/frontend/tflite/node.h"

namespace hone {
namespace {

Value convertRfft2d(const TfliteNode& node) {
  const Shape lengths = node.integers(1);
  checkShape(lengths);
  require(lengths.size() == 2 && node[0].dtype() == DType::Float32,
          "it takes float32, and two lengths");
  const Value image = withLength(withLength(node[0], -2, lengths[0]), -1, lengths[1]);
  const Value rows = fourierTransform(image.unsqueeze(-1), lengths[1] / 2 + 1);
  if (lengths[0] == 1) return fromPairs(rows);
  return fromPairs(fourierTransform(rows.moveAxis(-3, -2), lengths[0]).moveAxis(-2, -3));
}

Value magnitudeOf(const Value& numbers) {
  // As doubles, the squares cannot overflow.
  const Value real = realPart(numbers).cast(DType::Float64);
  const Value imaginary = imaginaryPart(numbers).cast(DType::Float64);
  return (real * real + imaginary * imaginary).op("sqrt").cast(DType::Float32);
}

TfliteConverter ofComplex(Value (*part)(const Value&)) {
  return {[=](const TfliteNode& node) {
    require(node.input(0).isComplex, "its input must be complex64");
    return part(node[0]);
  }};
}

Seed seedsOf(const TfliteNode& node) {
  const auto& options = node.options<tfl::Random>();
  if (options.seed() == 0 && options.second_seed() == 0) return std::nullopt;
  return fmt::format("{} {}", options.seed(), options.second_seed());
}

TfliteConverter drawn(Value (*draw)(Builder&, const Dims&, const Seed&)) {
  return {
      [=](const TfliteNode& node) { return draw(node.builder, node.formulas(0), seedsOf(node)); }};
}

Value convertClasses(const TfliteNode& node) {
  require(node[0].rank() == 2, "the input must be a matrix");
  return randomClasses(node[0], extentOf(node[1]), seedsOf(node)).cast(node.output().dtype);
}

}  // namespace

TfliteConverters tfliteSignalConverters() {
  return {
      {"COMPLEX_ABS", ofComplex(magnitudeOf)},
      {"IMAG", ofComplex(imaginaryPart)},
      {"MULTINOMIAL", {convertClasses}},
      {"RANDOM_STANDARD_NORMAL", drawn(randomNormal)},
      {"RANDOM_UNIFORM", drawn(randomUniform)},
      {"REAL", ofComplex(realPart)},
      {"RFFT2D", {convertRfft2d}},
  };
}

}  // namespace hone
