#include "compiler/frontend/compose/shapes.h"

#include "compiler/frontend/compose/extents.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

Value convertReshape(OnnxNode& node) {
  return reshapeTo(node[0], node[1], !node.flag("allowzero"));
}

Value convertFlatten(OnnxNode& node) {
  const Dims shape = node[0].dims();
  const int64_t axis = node.integer("axis", 1);
  const auto cut =
      shape.begin() + (axis == count(shape) ? axis : normalizeAxis(axis, count(shape)));
  return node[0].reshape({Dims(shape.begin(), cut).product(), Dims(cut, shape.end()).product()});
}

Value convertSqueeze(OnnxNode& node) {
  return squeezeAxes(node[0], node.listOperand("axes", 1, 13).value_or(Shape()));
}

Value convertUnsqueeze(OnnxNode& node) {
  const Shape axes = node.listOperand("axes", 1, 13).value_or(Shape());
  Value result = node[0];
  for (const int64_t axis : normalizeAxes(axes, result.rank() + count(axes)))
    result = result.unsqueeze(axis);
  return result;
}

Value convertTranspose(OnnxNode& node) {
  Shape reversed = axisRange(0, node[0].rank());
  std::ranges::reverse(reversed);
  return node[0].transpose(node.attribute<Shape>("perm").value_or(reversed));
}

Value convertSlice(OnnxNode& node) {
  const auto numbers = [&](const std::string& name, int position) {
    require(node.opset < 10 || !isFloat(node[position].dtype()), "input {} must hold integers",
            position);
    return numbersOf(node.opset < 10 ? node.builder.integers(node.required<Shape>(name))
                                     : node[position]);
  };
  const Values starts = numbers("starts", 1);
  const Values ends = numbers("ends", 2);
  const Shape axes = node.listOperand("axes", 3, 10).value_or(axisRange(0, count(starts)));
  const Shape steps = node.listOperand("steps", 4, 10).value_or(Shape(starts.size(), 1));
  require(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "starts, ends, axes and steps differ in length");
  Value result = node[0];
  normalizeAxes(axes, result.rank());
  for (int i = 0; i < count(axes); ++i)
    result = sliceComputed(result, axes[i], starts[i], ends[i], steps[i]);
  return result;
}

Values convertSplit(OnnxNode& node) {
  const int64_t axis = node.integer("axis", 0);
  const int64_t pieces = node.integer("num_outputs", node.outputCount);
  Dims sizes = node.formulaOperand("split", 1, 13, node[0].dim(axis).capacity()).value_or(Dims());
  require(pieces == node.outputCount && (sizes.empty() || count(sizes) == pieces),
          "the pieces are not as many as the outputs");
  for (Dim left = node[0].dim(axis); count(sizes) < pieces; left = left - sizes.back())
    sizes.push_back(minOf(ceilDiv(node[0].dim(axis), pieces), left));
  return splitInto(node[0], axis, sizes);
}

Value convertPad(OnnxNode& node) {
  const std::map<std::string, PadMode> modes{{"constant", PadMode::Constant},
                                             {"edge", PadMode::Edge},
                                             {"reflect", PadMode::Reflect},
                                             {"wrap", PadMode::Wrap}};
  const PadMode mode = modes.at(node.choice("mode", {"constant", "edge", "reflect", "wrap"}));
  Value result = node[0];
  const Value list =
      node.opset < 11 ? node.builder.integers(node.required<Shape>("pads")) : node[1];
  require(!isFloat(list.dtype()), "input 1 must hold integers");
  const Values pads = numbersOf(list);
  const Shape axes = node.has(3) ? node.constantIntegers(3) : axisRange(0, result.rank());
  require(pads.size() == 2 * axes.size(), "{} pads do not fit {} axes", pads.size(), axes.size());
  const Value fill = node.has(2) && node[2].elements() > 0 ? node[2].reshape({})
                                                           : result.like(node.real("value", 0));
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim before = marginOf(pads[i], result.dim(axes[i]).capacity());
    const Dim after = marginOf(pads[axes.size() + i], result.dim(axes[i]).capacity());
    result = padAxis(result, axes[i], before, after, mode, fill);
  }
  return result;
}

Value convertCenterCropPad(OnnxNode& node) {
  Value result = node[0];
  const Shape shape = node.constantIntegers(1);
  const Shape axes = node.attribute<Shape>("axes").value_or(axisRange(0, result.rank()));
  require(shape.size() == axes.size(), "the shape {} does not fit {} axes", print(shape),
          axes.size());
  checkShape(shape);
  const Value zero = result.like(0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = shape[i] - result.extent(axes[i]);
    result = padAxis(result, axes[i], growth / 2, growth - growth / 2, PadMode::Constant, zero);
  }
  return result;
}

Value convertDepthToSpace(OnnxNode& node) {
  const bool channelsFirst = node.choice("mode", {"DCR", "CRD"}) == "CRD";
  return depthToSpace(node[0].moveAxis(1, -1), node.required<int64_t>("blocksize"), channelsFirst)
      .moveAxis(-1, 1);
}

Value convertSpaceToDepth(OnnxNode& node) {
  return spaceToDepth(node[0].moveAxis(1, -1), node.required<int64_t>("blocksize")).moveAxis(-1, 1);
}

Value convertConcat(OnnxNode& node) { return concat(node.all(), node.required<int64_t>("axis")); }

}  // namespace

OnnxConverters onnxShapeConverters() {
  return {
      {"CenterCropPad", convertCenterCropPad},
      {"Concat", convertConcat},
      {"DepthToSpace", convertDepthToSpace},
      {"Expand", [](OnnxNode& node) { return expandTo(node[0], node[1]); }},
      {"Flatten", convertFlatten},
      {"Identity", [](OnnxNode& node) { return node[0]; }},
      {"Pad", convertPad},
      {"Reshape", convertReshape},
      {"Slice", convertSlice},
      {"SpaceToDepth", convertSpaceToDepth},
      {"Split", convertSplit},
      {"Squeeze", convertSqueeze},
      {"Tile", [](OnnxNode& node) { return tile(node[0], node.formulas(1)); }},
      {"Transpose", convertTranspose},
      {"Unsqueeze", convertUnsqueeze},
  };
}

}  // namespace hone
