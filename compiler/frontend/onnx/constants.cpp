// ONNX's operators whose results follow from attributes and shapes alone.

#include "compiler/frontend/compose/shapes.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

Value convertConstant(OnnxNode& node) {
  Builder& builder = node.builder;
  if (const auto value = node.attribute<float>("value_float"))
    return builder.scalar(DType::Float32, *value);
  if (const auto value = node.attribute<int64_t>("value_int"))
    return builder.integers({*value}).reshape({});
  if (const auto list = node.attribute<Shape>("value_ints")) return builder.integers(*list);
  if (const auto list = node.attribute<std::vector<float>>("value_floats"))
    return builder.constant(Tensor::ofFloats({count(*list)}, *list));
  if (const auto value = node.attribute<Tensor>("value")) return builder.constant(*value);
  fail("only a dense tensor of numbers is supported");
}

Value convertConstantOfShape(OnnxNode& node) {
  const Tensor value = node.attribute<Tensor>("value").value_or(Tensor::ofFloats({}, {0}));
  const Value element = node.builder.constant(value).reshape({});
  node.isHalf = element.dtype() == DType::Float16;
  return (node.isHalf ? element.cast(DType::Float32) : element).broadcast(node.formulas(0));
}

Value convertShape(OnnxNode& node) {
  return sliceRange(node.builder.extents(node[0].dims()), 0, node.integer("start", 0),
                    node.integer("end", INT64_MAX), 1);
}

Value convertRange(OnnxNode& node) {
  node.ignore("stash_type");  // Float16 is summed as float32 in any case.
  return rangeOf(node[0], node[1], node[2], FloatRange::Multiplied);
}

Value convertEyeLike(OnnxNode& node) {
  require(node[0].rank() == 2, "the input must be a matrix");
  const DType dtype = onnxDType(node.integer("dtype", static_cast<int64_t>(node.declaredType(0))));
  node.isHalf = false;
  Builder& builder = node.builder;
  return equal(builder.iota(node[0].dim(1)) - builder.iota(node[0].dim(0)).unsqueeze(1),
               builder.integers({node.integer("k", 0)}))
      .cast(dtype);
}

}  // namespace

OnnxConverters onnxConstantConverters() {
  return {
      {"Constant", convertConstant},
      {"ConstantOfShape", convertConstantOfShape},
      {"EyeLike", convertEyeLike},
      {"Range", convertRange},
      {"Shape", convertShape},
      {"Size", [](OnnxNode& node) { return node.builder.extent(node[0].dims().product()); }},
  };
}

}  // namespace hone
