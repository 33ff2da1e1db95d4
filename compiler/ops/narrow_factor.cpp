#include "compiler/ops/narrow_factor.h"

#include <cfloat>

namespace hone {
namespace {

/// The scale of a line of zeros. Its inverse is still a float.
constexpr double kLeastScale = 1e-37;

/// Its square leaves a float16 room for the rounding of a sum.
constexpr double kNormOfHalves = 240;

/// A rest is at most half a step, and so fills an int8 in this many finer ones.
constexpr double kRestsPerStep = 2 * INT8_MAX;

Expr bfloatOf(const Expr& value, bool isRest) {
  const Expr rounded = call(ScalarOp::ToBfloat, {value});
  return isRest ? bfloatOf(value - call(ScalarOp::FromBfloat, {rounded}), false) : rounded;
}

/// What bounds the values of a line: its L2 norm for 16 bits, and its largest magnitude for bytes.
/// By Cauchy-Schwarz, two lines whose norms fit an int16 have a product that fits an int32.
Expr scaleFor(NarrowFormat format, const Expr& size, double highest) {
  const Expr bound =
      isScaledByNorm(format) ? call(ScalarOp::Sqrt, {size}) : bitcast(DType::Float32, size);
  const Expr scale = cast(DType::Float32, bound * literal(bound->type, 1 / highest));
  return call(ScalarOp::Max, {scale, floatLiteral(kLeastScale)});
}

}  // namespace

ScalarOp sizeReducer(NarrowFormat format) {
  return isScaledByNorm(format) ? ScalarOp::Add : ScalarOp::Max;
}

Expr sizeTerm(NarrowFormat format, const Expr& element) {
  if (!isScaledByNorm(format)) return bitcast(DType::Int32, call(ScalarOp::Abs, {element}));
  // The square of a float needs the range of a double.
  const Expr wide = cast(DType::Float64, element);
  return wide * wide;
}

NarrowFactor::NarrowFactor(Program& program, NarrowFormat format, const Factor& factor)
    : program_(program),
      format_(format),
      firstDepthAxis_(factor.firstDepthAxis),
      depthAxes_(factor.depthAxes) {
  if (factor.rounded) {
    stages_ = *factor.rounded;
    return;
  }
  const Expr value = format == NarrowFormat::Bfloat16
                         ? bfloatOf(factor.at(axesOf(factor.shape)), factor.isRest)
                         : scaledAndRounded(format, factor);
  stages_.values = program.compute(factor.name, factor.shape, value);
  program[stages_.values].isRunTime = factor.isRunTime;
}

Expr NarrowFactor::sizeOfLines(NarrowFormat format, const Factor& factor) {
  const Dims lines = withoutDepth(factor.shape);
  if (factor.sizeAt) return factor.sizeAt(axesOf(lines));
  const auto first = factor.shape.begin() + firstDepthAxis_;
  const Dims depth(first, first + depthAxes_);
  const Indices along = axesOf(depth, count(lines));
  Indices element = axesOf(lines);
  element.insert(element.begin() + firstDepthAxis_, along.begin(), along.end());
  const int sizes = program_.reduce(factor.name + ".size", lines, sizeReducer(format), depth,
                                    sizeTerm(format, factor.at(element)));
  return program_.at(sizes, axesOf(lines));
}

Expr NarrowFactor::scaledAndRounded(NarrowFormat format, const Factor& factor) {
  const DType dtype = factor.extraBits > 0 ? DType::Int16 : static_cast<DType>(format);
  const auto highest =
      format == NarrowFormat::Float16
          ? kNormOfHalves
          : static_cast<double>(highestInteger(static_cast<DType>(format)) << factor.extraBits);
  const double lowest = format == NarrowFormat::UInt8 ? 0 : -highest;
  const Dims lines = withoutDepth(factor.shape);
  stages_.scales = program_.compute(factor.name + ".scale", lines,
                                    scaleFor(format, sizeOfLines(format, factor), highest));
  // Above zero, the inverse leaves an infinity its sign, and rounds the rest of its line to zero.
  const Expr inverse = floatLiteral(1) / program_.at(stages_.scales, axesOf(lines));
  const int inverses = program_.compute(factor.name + ".inverse", lines,
                                        call(ScalarOp::Max, {inverse, floatLiteral(FLT_MIN)}));
  const Indices element = axesOf(factor.shape);
  Expr scaled = factor.at(element) * program_.at(inverses, withoutDepth(element));
  if (factor.keepsInfinities) {
    // In a stage of its own, the interpreter rounds the product to a float as the kernel does.
    scaled = program_.at(program_.compute(factor.name + ".scaled", factor.shape, scaled), element);
    scaled = call(ScalarOp::Min,
                  {call(ScalarOp::Max, {scaled, floatLiteral(lowest)}), floatLiteral(highest)});
  }
  if (format == NarrowFormat::Float16) return call(ScalarOp::ToHalf, {scaled});
  const Expr nearest = call(ScalarOp::Nearest, {scaled});
  if (!factor.isRest) return cast(dtype, nearest);
  stages_.scales = program_.compute(
      factor.name + ".fine", lines,
      program_.at(stages_.scales, axesOf(lines)) * floatLiteral(1 / kRestsPerStep));
  const Expr rest = (scaled - cast(DType::Float32, nearest)) * floatLiteral(kRestsPerStep);
  return cast(DType::Int8, call(ScalarOp::Nearest, {rest}));
}

Expr NarrowFactor::termAt(Indices indices) const {
  const Expr value = program_.at(stages_.values, std::move(indices));
  if (format_ == NarrowFormat::Bfloat16) return call(ScalarOp::FromBfloat, {value});
  return format_ == NarrowFormat::Float16 ? call(ScalarOp::FromHalf, {value})
                                          : cast(DType::Int32, value);
}

Expr NarrowFactor::rescale(const Expr& sum, Indices indices) const {
  if (stages_.scales < 0) return sum;
  return cast(DType::Float32, sum) * program_.at(stages_.scales, withoutDepth(std::move(indices)));
}

}  // namespace hone
