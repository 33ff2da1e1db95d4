#include "compiler/frontend/compose/random.h"

#include <cmath>

#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

Seed seedOf(OnnxNode& node) {
  const float seed = node.real("seed", NAN);
  return std::isnan(seed) ? Seed() : fmt::format("{}", seed);
}

Value asStatedType(OnnxNode& node, const Value& x, DType fallback) {
  node.isHalf = false;
  return x.cast(onnxDType(node.integer("dtype", static_cast<int64_t>(fallback))));
}

Value drawNormal(OnnxNode& node, const Dims& shape) {
  return randomNormal(node.builder, shape, seedOf(node)) * node.real("scale", 1) +
         node.real("mean", 0);
}

Value drawUniform(OnnxNode& node, const Dims& shape) {
  const float low = node.real("low", 0);
  return randomUniform(node.builder, shape, seedOf(node)) * (node.real("high", 1) - low) + low;
}

OnnxConverter ofStatedShape(Value (*draw)(OnnxNode&, const Dims&)) {
  return [=](OnnxNode& node) {
    const auto shape = node.required<Shape>("shape");
    checkShape(shape);
    return asStatedType(node, draw(node, shape), DType::Float32);
  };
}

OnnxConverter likeItsInput(Value (*draw)(OnnxNode&, const Dims&)) {
  return [=](OnnxNode& node) {
    return asStatedType(node, draw(node, node[0].dims()), node.declaredType(0));
  };
}

Value drawBernoulli(OnnxNode& node, const Dims& shape) {
  return less(randomUniform(node.builder, shape, seedOf(node)).cast(node[0].dtype()), node[0]);
}

Value convertMultinomial(OnnxNode& node) {
  require(node[0].rank() == 2, "the input must be a matrix");
  const int64_t draws = node.integer("sample_size", 1);
  checkShape({draws});
  return asStatedType(node, randomClasses(node[0], draws, seedOf(node)), DType::Int32);
}

}  // namespace

OnnxConverters onnxRandomConverters() {
  return {
      {"Bernoulli", likeItsInput(drawBernoulli)},
      {"Multinomial", convertMultinomial},
      {"RandomNormal", ofStatedShape(drawNormal)},
      {"RandomNormalLike", likeItsInput(drawNormal)},
      {"RandomUniform", ofStatedShape(drawUniform)},
      {"RandomUniformLike", likeItsInput(drawUniform)},
  };
}

}  // namespace hone
