#include "compiler/frontend/onnx_node.h"

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {

DType onnxDType(int64_t number) {
  for (const DTypeInfo& type : allDTypes()) {
    if (static_cast<int64_t>(type.dtype) == number) return type.dtype;
  }
  const std::map<int64_t, std::string> names{
      {8, "string"}, {10, "float16"}, {11, "float64"}, {13, "uint64"}, {16, "bfloat16"}};
  fail("element type {} is not supported; export the model in float32",
       names.contains(number) ? names.at(number) : std::to_string(number));
}

NodeId OnnxNode::input(int position) const {
  require(has(position), "input {} is missing", position);
  return inputs_[position];
}

Tensor OnnxNode::constant(int position) const {
  require(isConstant(position),
          "input {} decides a shape, but depends on the model's inputs; make it a constant",
          position);
  return constants_.valueOf(input(position));
}

Shape OnnxNode::constantIntegers(int position) const {
  require(!isFloat(dtype(position)), "input {} must hold integers", position);
  require(graph[input(position)].type.elements() <= kMaxRank,
          "input {} lists more than the limit of {} axes", position, kMaxRank);
  return constant(position).integers();
}

std::optional<Shape> OnnxNode::listOperand(const std::string& name, int position, int64_t since) {
  if (opset < since) return attribute<Shape>(name);
  return has(position) ? std::optional(constantIntegers(position)) : std::nullopt;
}

void OnnxNode::requireAllAttributesRead() const {
  for (const auto& [name, value] : attributes_) {
    require(read_.contains(name), "attribute {} is not supported", quote(name));
  }
}

void OnnxNode::failOnAttribute(const std::string& name) {
  fail("attribute {} is missing or has the wrong type", quote(name));
}

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Shape normalizeAxes(Shape axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normalizeAxis(axis, rank);
  std::ranges::sort(axes);
  require(std::ranges::adjacent_find(axes) == axes.end(), "an axis is named twice");
  return axes;
}

const OnnxConverter* findOnnxConverter(std::string_view type) {
  for (const auto family : {onnxMathConverters(), onnxShapeConverters(), onnxLayerConverters()}) {
    const auto found = std::ranges::find(family, type, &OnnxConverter::type);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

}  // namespace hone
