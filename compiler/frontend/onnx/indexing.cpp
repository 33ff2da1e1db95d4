#include "compiler/frontend/compose/extents.h"
#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/ordering.h"
#include "compiler/frontend/compose/scatter.h"
#include "compiler/frontend/compose/shapes.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

/// The axis along which input 1 indexes input 0, once those indices have their check.
int64_t checkedAxis(OnnxNode& node) {
  const int64_t axis = normalizeAxis(node.integer("axis", 0), node[0].rank());
  node.builder.checkIndices(node[1], {node[0].dim(axis)});
  return axis;
}

Value convertGatherElements(OnnxNode& node) {
  return node[0].op("gather_elements", {node[1]}, {{"axis", {checkedAxis(node)}}});
}

Value convertGatherNd(OnnxNode& node) {
  const int64_t batchAxes = node.integer("batch_dims", 0);
  const Value result = node[0].op("gather_nd", {node[1]}, {{"batch_axes", {batchAxes}}});
  checkCoordinates(node[1], node[0].dims(), batchAxes);
  return result;
}

std::string combinationOf(OnnxNode& node) {
  const std::string mode = node.choice("reduction", {"none", "add", "mul", "min", "max"});
  return mode == "none" ? "" : mode;
}

Value convertScatterElements(OnnxNode& node) {
  return scatterElements(node[0], node[1], node[2], checkedAxis(node), combinationOf(node));
}

Value convertScatterNd(OnnxNode& node) {
  const Value result = scatterNd(node[0], node[1], node[2], combinationOf(node));
  checkCoordinates(node[1], node[0].dims(), 0);
  return result;
}

Value convertTensorScatter(OnnxNode& node) {
  const Value cache = node[0];
  const int64_t axis = normalizeAxis(node.integer("axis", -2), cache.rank());
  Value step = node.builder.iota(cache.dim(axis)).along(axis, cache.rank());
  const bool wraps = node.choice("mode", {"linear", "circular"}) == "circular";
  node.builder.requireAtMost(node[1].dim(axis), cache.dim(axis));
  if (node.has(2)) {
    if (wraps) node.builder.checkAll(lessEqual(0.0, node[2]), "a position is negative");
    if (!wraps) node.builder.checkLengths(node[2], cache.dim(axis) - node[1].dim(axis));
    step = step - node[2].along(0, cache.rank());
  }
  if (wraps) step = floorRemainder(step, node.builder.extent(cache.dim(axis)));
  const Value written =
      minimum(lessEqual(0.0, step), less(step, node.builder.extent(node[1].dim(axis))));
  return select(written,
                node[1].op("gather_elements", {step.broadcast(cache.dims())}, {{"axis", {axis}}}),
                cache);
}

Value convertFeatureExtractor(OnnxNode& node) {
  node.builder.checkIndices(node[1], {node[0].dim(-1)}, Negatives::Refused);
  return node[0].withRank(2).gather(-1, node[1].reshape({-1}));
}

Value convertOneHot(OnnxNode& node) {
  const Value depth = node[1].reshape({}).cast(DType::Int64);
  Value indices = node[0].cast(DType::Int64);
  if (node.opset >= 11) indices = select(less(indices, 0.0), indices + depth, indices);
  node.isHalf = node.halfInputs.contains(2);
  const Values values = splitEvenly(node[2], 0, 2);
  return oneHot(indices, extentOf(depth), node.integer("axis", -1), values[1], values[0]);
}

Value convertTrilu(OnnxNode& node) {
  const Value x = node[0];
  const Value diagonal = node.builder.iota(x.dim(-1)) - node.builder.iota(x.dim(-2)).unsqueeze(1);
  const Value k = node.has(1) ? node[1].reshape({}) : diagonal.like(0);
  return select(node.flag("upper", true) ? lessEqual(k, diagonal) : lessEqual(diagonal, k), x, 0.0);
}

Value convertCompress(OnnxNode& node) {
  const auto axis = node.attribute<int64_t>("axis");
  const Value x = axis ? node[0] : node[0].reshape({-1});
  // As in ONNX Runtime, the part of the condition beyond the data does not count.
  const Value condition = node[1].reshape({-1});
  const Dim length = minOf(condition.dim(0), x.dim(axis.value_or(0)));
  return x.gather(axis.value_or(0), positionsOfTrue(condition.sliceWithin(0, 0, length)));
}

Values convertUnique(OnnxNode& node) {
  const auto axis = node.attribute<int64_t>("axis");
  const Unique unique = uniqueRows(axis ? node[0].moveAxis(*axis, 0) : node[0].reshape({-1}),
                                   node.flag("sorted", true));
  return {unique.rows.moveAxis(0, axis.value_or(0)), unique.firstPositions, unique.inverse,
          unique.counts};
}

Shape perSpatialAxis(OnnxNode& node, const std::string& name, size_t length, int64_t fallback) {
  const Shape values = node.attribute<Shape>(name).value_or(Shape(length, fallback));
  const auto isInRange = [&](int64_t value) { return value >= fallback && value <= INT32_MAX; };
  require(values.size() == length && std::ranges::all_of(values, isInRange),
          "{} needs {} values from {} on", name, length, fallback);
  return values;
}

Value convertMaxUnpool(OnnxNode& node) {
  const Value x = node[0];
  require(x.rank() > 2, "the input has no spatial axis");
  const int spatial = x.rank() - 2;
  const Shape window = perSpatialAxis(node, "kernel_shape", spatial, 1);
  const Shape strides = perSpatialAxis(node, "strides", spatial, 1);
  const Shape pads = perSpatialAxis(node, "pads", 2 * window.size(), 0);
  Dims shape = x.dims();
  for (int axis = 0; axis < spatial; ++axis)
    shape[axis + 2] =
        (shape[axis + 2] - 1) * strides[axis] + window[axis] - pads[axis] - pads[spatial + axis];
  const Dims wanted = node.has(2) ? node.formulas(2) : shape;
  require(wanted.size() == shape.size(), "output_shape needs {} values", shape.size());
  // A MaxPool counts in its own input, which output_shape restores. For indices from outside,
  // ONNX's reference counts in the shape that the windows cover, and pads that.
  const Node::Kind source = node[1].node().kind;
  if (source != Node::Kind::Input && source != Node::Kind::Constant) shape = wanted;
  node.builder.checkIndices(node[1], {shape.product()}, Negatives::Refused);
  Value y = scatterElements(x.like(0).broadcast({shape.product()}), node[1].reshape({-1}),
                            x.reshape({-1}), 0, "")
                .reshape(shape);
  for (int axis = 0; axis < x.rank(); ++axis)
    y = y.pad(axis, 0, wanted[axis] - shape[axis], x.like(0));
  return y;
}

Value convertCol2Im(OnnxNode& node) {
  const Value x = node[0];
  const Dims image = node.formulas(1);
  const Shape block = node.constantIntegers(2);
  checkShape(block);
  require(x.rank() == 3 && image.size() == block.size(), "the image and the block do not fit {}",
          print(x.dims()));
  const int spatial = count(block);
  const Shape strides = perSpatialAxis(node, "strides", spatial, 1);
  const Shape dilations = perSpatialAxis(node, "dilations", spatial, 1);
  const Shape pads = perSpatialAxis(node, "pads", 2 * block.size(), 0);
  Builder& builder = node.builder;
  Dims padded;
  Value targets = builder.extent(0);
  for (int axis = 0; axis < spatial; ++axis) {
    padded.push_back(image[axis] + pads[axis] + pads[spatial + axis]);
    const Dim places =
        floorDiv(padded.back() - (block[axis] - 1) * dilations[axis] - 1, strides[axis]) + 1;
    targets =
        targets * builder.extent(padded.back()) +
        builder.iota(block[axis]).along(axis, 2 * spatial) * static_cast<double>(dilations[axis]) +
        builder.iota(places).along(spatial + axis, 2 * spatial) *
            static_cast<double>(strides[axis]);
  }
  const Value columns = x.reshape({x.dim(0), -1, targets.dims().product()}).moveAxis(2, 0);
  const Value zeros = x.like(0).broadcast({padded.product(), x.dim(0), columns.dim(2)});
  padded.insert(padded.begin(), {x.dim(0), columns.dim(2)});
  Value y =
      scatterNd(zeros, targets.reshape({-1, 1}), columns, "add").moveAxis(0, 2).reshape(padded);
  for (int axis = 0; axis < spatial; ++axis) y = y.slice(axis + 2, pads[axis], image[axis]);
  return y;
}

Value convertReverseSequence(OnnxNode& node) {
  return reverseSequences(node[0], node[1], node.integer("time_axis", 0),
                          node.integer("batch_axis", 1));
}

}  // namespace

OnnxConverters onnxIndexingConverters() {
  return {
      {"Col2Im", convertCol2Im},
      {"Compress", convertCompress},
      {"Gather", [](OnnxNode& node) { return node[0].gather(checkedAxis(node), node[1]); }},
      {"GatherElements", convertGatherElements},
      {"GatherND", convertGatherNd},
      {"MaxUnpool", convertMaxUnpool},
      {"NonZero", [](OnnxNode& node) { return coordinatesOfTrue(node[0]); }},
      {"OneHot", convertOneHot},
      {"ReverseSequence", convertReverseSequence},
      {"Scatter", convertScatterElements},
      {"ScatterElements", convertScatterElements},
      {"ScatterND", convertScatterNd},
      {"TensorScatter", convertTensorScatter},
      {"Trilu", convertTrilu},
      {"Unique", convertUnique},
      {"ai.onnx.ml.ArrayFeatureExtractor", convertFeatureExtractor},
  };
}

}  // namespace hone
