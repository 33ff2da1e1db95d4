// What detectors do with boxes, and other sampling at computed places.

#include "compiler/frontend/compose/bilinear.h"
#include "compiler/frontend/compose/extents.h"
#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/ordering.h"
#include "compiler/frontend/compose/suppression.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

Value convertSuppression(OnnxNode& node) {
  Builder& builder = node.builder;
  Value boxes = node[0];
  if (node.flag("center_point_box")) {
    const Value reach = boxes.slice(-1, 2, 2) / 2;
    boxes = concat({boxes.slice(-1, 0, 2) - reach, boxes.slice(-1, 0, 2) + reach}, -1);
  } else {
    boxes = withOrderedCorners(boxes);
  }
  const Value most = node.has(2) ? node[2] : builder.extent(0);
  const Dim room = minOf(boxes.dim(1), upperBoundOf(most, boxes.dim(1).capacity()));
  const Thresholds thresholds{node.has(3) ? node[3] : boxes.like(0),
                              node.has(4) ? node[4] : boxes.like(-HUGE_VAL)};
  builder.checkAll(minimum(lessEqual(0.0, thresholds.overlap), lessEqual(thresholds.overlap, 1)),
                   "iou_threshold is not from 0 to 1");
  const Value kept = suppress(boxes, node[1], thresholds, most, room);
  const Value places = coordinatesOfTrue(lessEqual(0.0, kept)).transpose({1, 0});
  if (places.isEmpty()) return places;
  const Value positions = kept.op("gather_nd", {places}, {{"batch_axes", {0}}});
  return concat({places.slice(1, 0, 2), positions.unsqueeze(1)}, 1);
}

/// The points at which the regions are sampled along one axis, as `[region, bin, point]`.
struct RegionSamples {
  Between between;
  Value isUsed;
  Value perBin;  ///< `[region, 1, 1]`
};

RegionSamples sampleRegions(OnnxNode& node, int coordinate, int64_t bins, const Dim& extent) {
  // An adaptive grid is bounded by regions this many times as large as the image.
  constexpr int64_t kLargestRegion = 4;
  Builder& builder = node.builder;
  const std::vector<std::string> modes{"half_pixel", "output_half_pixel"};
  const bool isAligned =
      node.choice("coordinate_transformation_mode", modes) == modes[0] && node.opset >= 16;
  const auto edge = [&](int at) {
    return (node[1].slice(1, at, 1) * node.real("spatial_scale", 1) - (isAligned ? 0.5 : 0))
        .unsqueeze(2);
  };
  const Value start = edge(coordinate);
  const Value size = edge(coordinate + 2) - start;
  const Value bin = (isAligned ? size : maximum(size, 1)) / static_cast<double>(bins);
  const int64_t ratio = node.integer("sampling_ratio", 0);
  checkShape({bins, ratio});
  const Value perBin = ratio > 0 ? bin.like(static_cast<double>(ratio)).broadcast(bin.dims())
                                 : maximum(ceiling(bin), 0.0);
  const Dim points = ratio > 0 ? ratio
                               : extentOf(maximum(perBin.reduce("reduce_max", {0}), 1),
                                          ceilDiv(kLargestRegion * extent.capacity(), bins));
  const Value point = builder.iota(points, bin.dtype());
  const Value position = start + builder.iota(bins, bin.dtype()).unsqueeze(1) * bin +
                         (point + 0.5) * bin / maximum(perBin, 1);
  const Value end = builder.extent(extent, bin.dtype());
  RegionSamples samples{pixelsAround(clamp(position, 0.0, end - 1), extent), less(point, perBin),
                        perBin};
  const Value counts =
      minimum(minimum(lessEqual(-1, position), lessEqual(position, end)), samples.isUsed);
  for (Value& weight : samples.between.weights) weight = select(counts, weight, 0.0);
  return samples;
}

Value convertRoiAlign(OnnxNode& node) {
  require(node[0].rank() == 4 && node[1].rank() == 2, "it takes images and a list of regions");
  const Value image = node[0].moveAxis(1, -1);
  RegionSamples rows = sampleRegions(node, 1, node.integer("output_height", 1), image.dim(1));
  RegionSamples columns = sampleRegions(node, 0, node.integer("output_width", 1), image.dim(2));
  // All become `[region, bin of y, bin of x, point of y, point of x]`.
  const auto spread = [](RegionSamples& samples, int64_t first, int64_t second) {
    for (Values* part : {&samples.between.pixels, &samples.between.weights}) {
      for (Value& one : *part) one = one.unsqueeze(first).unsqueeze(second);
    }
    samples.isUsed = samples.isUsed.unsqueeze(first).unsqueeze(second);
  };
  spread(rows, 2, 4);
  spread(columns, 1, 3);
  node.builder.checkIndices(node[2], {image.dim(0)}, Negatives::Refused);
  const bool isMean = node.choice("mode", {"avg", "max"}) == "avg";
  const Value samples = sampleBilinear(image, node[2].cast(DType::Int64).along(0, 5), rows.between,
                                       columns.between, isMean ? "add" : "max");
  const Value points = (rows.perBin * columns.perBin).unsqueeze(3);
  if (isMean)
    return (samples.reduce("reduce_sum", {3, 4}, false) / maximum(points, 1)).moveAxis(-1, 1);
  const Value used = select(minimum(rows.isUsed, columns.isUsed).unsqueeze(-1), samples, -HUGE_VAL);
  return select(equal(points, 0.0), 0.0, used.reduce("reduce_max", {3, 4}, false)).moveAxis(-1, 1);
}

Value convertDeformConv(OnnxNode& node) {
  require(node[0].rank() == 4 && node[1].rank() == 4, "only images of two axes are supported");
  Builder& builder = node.builder;
  const auto list = [&](const std::string& name, size_t length, int64_t fallback) {
    const Shape values = node.attribute<Shape>(name).value_or(Shape(length, fallback));
    require(values.size() == length, "{} needs {} values", name, length);
    return values;
  };
  node.ignore("kernel_shape");
  const Shape window{node[1].extent(2), node[1].extent(3)};
  const Dim batch = node[0].dim(0);
  const int64_t sets = node.integer("offset_group", 1);
  const int64_t groups = node.integer("group", 1);
  require(sets > 0 && groups > 0, "group and offset_group must be positive");
  const Dims places{batch, sets, window[0], window[1], node[2].dim(2), node[2].dim(3)};
  Dims paired = places;
  paired.insert(paired.begin() + 4, 2);
  const auto around = [&](int axis) {
    const Value offsets = node[2].reshape(paired).slice(4, axis, 1).squeeze(4);
    const auto steps = [&](int along, const std::string& name) {
      return builder.iota(places[along], offsets.dtype()).along(along, 6) *
             static_cast<double>(list(name, 2, 1)[axis]);
    };
    return pixelsAround(steps(4 + axis, "strides") + steps(2 + axis, "dilations") -
                            static_cast<double>(list("pads", 4, 0)[axis]) + offsets,
                        node[0].dim(2 + axis));
  };
  const Value images =
      node[0].reshape({batch * sets, -1, node[0].dim(2), node[0].dim(3)}).moveAxis(1, -1);
  const Value which = builder.iota(batch * sets).reshape({batch, sets, 1, 1, 1, 1});
  Value samples = sampleBilinear(images, which, around(0), around(1), "add");
  if (node.has(4)) samples = samples * node[4].reshape(places).unsqueeze(-1);
  const Value columns =
      samples.transpose({0, 1, 6, 2, 3, 4, 5}).reshape({batch, groups, -1, places[4] * places[5]});
  const Value y = node[1]
                      .reshape({groups, -1, columns.dim(2)})
                      .op("matmul", {columns})
                      .reshape({batch, node[1].dim(0), places[4], places[5]});
  return node.has(3) ? y + node[3].along(1, 4) : y;
}

Value convertAffineGrid(OnnxNode& node) {
  const Value theta = node[0];
  const Dims size = node.formulas(1);
  require(theta.rank() == 3 && count(size) == theta.extent(1) + 2,
          "theta {} does not fit a size of {}", print(theta.dims()), print(size));
  const bool alignsCorners = node.flag("align_corners");
  const int spatial = count(size) - 2;
  const auto column = [&](int at) {
    Value part = theta.slice(2, at, 1).squeeze(2);
    for (int axis = 0; axis < spatial; ++axis) part = part.unsqueeze(1);
    return part;
  };
  Value grid = column(spatial);
  for (int axis = 0; axis < spatial; ++axis) {
    const Value extent = node.builder.extent(size[2 + axis], theta.dtype());
    const Value twice = node.builder.iota(size[2 + axis], theta.dtype()) * 2;
    const Value position = alignsCorners ? twice / maximum(extent - 1, 1) : (twice + 1) / extent;
    grid = grid + (position - 1).along(1 + axis, spatial + 2) * column(spatial - 1 - axis);
  }
  return grid;
}

}  // namespace

OnnxConverters onnxDetectionConverters() {
  return {
      {"AffineGrid", convertAffineGrid},
      {"DeformConv", convertDeformConv},
      {"NonMaxSuppression", convertSuppression},
      {"RoiAlign", convertRoiAlign},
  };
}

}  // namespace hone
