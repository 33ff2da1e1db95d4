// MediaPipe's custom operators, for segmentation and for cropping around landmarks.

#include "compiler/frontend/compose/bilinear.h"
#include "compiler/frontend/compose/conv_transpose.h"
#include "compiler/frontend/compose/ordering.h"
#include "compiler/frontend/compose/shapes.h"
#include "compiler/frontend/tflite/named_options.h"
#include "compiler/frontend/tflite/node.h"

namespace hone {
namespace {

/// The options of the layers are C structs of int32, which start with these.
enum Field : uint8_t { kPadding, kStrideX, kStrideY, kWidth, kHeight, kActivation };
constexpr int64_t kSamePadding = 1;

Shape fieldsOf(const TfliteNode& node, int64_t needed) {
  const std::string_view bytes = node.customOptions();
  const TensorType type{DType::Int32, {needed}};
  require(std::ssize(bytes) >= type.bytes(), "its options are damaged; convert the model again");
  return Tensor(type, bytes.substr(0, type.bytes())).integers();
}

Value convertTransposeBias(const TfliteNode& node) {
  const Shape fields = fieldsOf(node, kWidth);
  const Value x = node[0];
  const Value weights = node.weights(1).transpose({1, 2, 3, 0});
  Window window(x, {weights.extent(0), weights.extent(1)}, {fields[kStrideY], fields[kStrideX]},
                {1, 1}, Shape(4, 0));
  Dims extents;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t overlap = weights.extent(axis) - window.strides[axis];
    const int64_t cropped = fields[kPadding] == kSamePadding ? std::max<int64_t>(overlap, 0) : 0;
    window.pads[axis] = cropped / 2;
    extents.push_back(x.dim(axis + 1) * window.strides[axis] + overlap - cropped);
  }
  const Convolve convolve = [&](const Value& part, const Attrs& attrs) {
    return x.op("conv", {part}, attrs);
  };
  return convTranspose(x, weights, window, 1, extents, convolve) + node.input(2).real();
}

/// Both pools take only windows that lie side by side, as MediaPipe's models have them.
Shape blockOf(const TfliteNode& node, const Shape& fields) {
  require(node[0].rank() == 4 && fields[kWidth] == fields[kStrideX] &&
              fields[kHeight] == fields[kStrideY] && fields[kWidth] > 0 && fields[kHeight] > 0,
          "only images, and windows as large as their strides, are supported");
  return {fields[kHeight], fields[kWidth]};
}

/// The second result is the place of each maximum in its window, as a float.
Values convertPoolWithPlaces(const TfliteNode& node) {
  const Shape fields = fieldsOf(node, kActivation + 1);
  const Shape block = blockOf(node, fields);
  Value x = node[0];
  for (int axis = 1; axis <= 2; ++axis) {
    const int64_t size = block[axis - 1];
    const int64_t missing = floorMod(-x.extent(axis), size);
    x = fields[kPadding] == kSamePadding
            ? x.pad(axis, missing / 2, missing - missing / 2, x.like(-HUGE_VAL))
            : x.slice(axis, 0, x.extent(axis) / size * size);
  }
  const Dim height = x.extent(1) / block[0];
  const Dim width = x.extent(2) / block[1];
  const Value windows = x.reshape({x.dim(0), height, block[0], width, block[1], x.dim(3)})
                            .moveAxis(2, 3)
                            .reshape({x.dim(0), height, width, block[0] * block[1], x.dim(3)});
  return {activate(windows.reduce("reduce_max", {3}, false),
                   static_cast<tfl::Activation>(fields[kActivation])),
          argExtremum(windows, 3, true).squeeze(3).cast(node.outputs.back().dtype)};
}

Value convertUnpool(const TfliteNode& node) {
  const Shape block = blockOf(node, fieldsOf(node, kActivation));
  const Value x = node[0];
  const Value places =
      node.builder.iota(block[0] * block[1], DType::Int32).reshape({block[0], 1, block[1], 1});
  const auto spread = [](const Value& each) { return each.unsqueeze(2).unsqueeze(4); };
  return select(equal(spread(node[1].cast(DType::Int32)), places), spread(x), 0.0)
      .reshape({x.dim(0), x.dim(1) * block[0], x.dim(2) * block[1], x.dim(3)});
}

/// A turn in the plane, by its cosine and its sine.
struct Turn {
  Value cosine;
  Value sine;

  Values of(const Value& x, const Value& y) const {
    return {cosine * x - sine * y, sine * x + cosine * y};
  }
  Turn back() const { return {cosine, sine * -1}; }
};

/// The matrix from the pixels of a crop to those of the image. The crop encloses some landmarks,
/// and is turned so that the line through two others has a given angle.
Value convertLandmarksToMatrix(const TfliteNode& node) {
  const NamedOptions options(node.customOptions());
  require(node[0].dim(-1) == 3,
          "only the form with three coordinates on the last axis is supported");
  const Value points = node[0].reshape({-1, 3});
  const auto coordinates = [&](const Value& indices) {
    node.builder.checkIndices(indices, {points.dim(0)}, Negatives::Refused);
    return splitEvenly(points.gather(0, indices), -1, 3);
  };
  const Values left =
      coordinates(node.builder.scalar(DType::Int64, options.real("left_rotation_idx")));
  const Values right =
      coordinates(node.builder.scalar(DType::Int64, options.real("right_rotation_idx")));
  const Values line{right[0] - left[0], right[1] - left[1]};
  const Value length = (line[0] * line[0] + line[1] * line[1]).op("sqrt");
  const Turn ofLine{select(equal(length, 0.0), 1, line[0] / length),
                    select(equal(length, 0.0), 0.0, line[1] / length)};
  const double angle = options.real("target_rotation_radians", 0);
  const Values upright =
      ofLine.back().of(length.like(std::cos(angle)), length.like(std::sin(angle)));
  const Turn turn{upright[0], upright[1]};

  const Values enclosed = coordinates(node.builder.integers(options.integers("subset_idxs")));
  const Values turned = turn.of(enclosed[0], enclosed[1]);
  Values steps;
  Values corner;
  for (const int axis : {0, 1}) {
    const Value low = turned[axis].reduce("reduce_min", {0}, false);
    const Value high = turned[axis].reduce("reduce_max", {0}, false);
    const Value size = (high - low) * options.real(axis == 0 ? "scale_x" : "scale_y");
    steps.push_back(
        size / static_cast<double>(options.positive(axis == 0 ? "output_width" : "output_height")));
    corner.push_back((low + high - size) / 2);
  }
  const Value zero = length.like(0).reshape({1});
  const Values across = turn.back().of(steps[0], zero);
  const Values down = turn.back().of(zero, steps[1]);
  const Values origin = turn.back().of(corner[0], corner[1]);
  const Value lastRows = node.builder.integers({0, 0, 1, 0, 0, 0, 0, 1}).cast(length.dtype());
  return concat(
             {across[0], down[0], zero, origin[0], across[1], down[1], zero, origin[1], lastRows},
             0)
      .reshape({1, 4, 4});
}

/// The x and the y that a 4x4 matrix makes of points in the plane.
Values transformed(const Value& matrix, const Value& x, const Value& y) {
  const Value entries = matrix.reshape({16});
  const auto row = [&](int first) {
    return entries.slice(0, first, 1) * x + entries.slice(0, first + 1, 1) * y +
           entries.slice(0, first + 3, 1);
  };
  return {row(0), row(4)};
}

Value convertTransformLandmarks(const TfliteNode& node) {
  const Value points = node[0];
  require(points.rank() == 3 && (points.dim(2) == 2 || points.dim(2) == 3),
          "only the form with two or three coordinates on the last of three axes is supported");
  Values coordinates = transformed(node[1], points.slice(2, 0, 1), points.slice(2, 1, 1));
  if (points.dim(2) == 3) coordinates.push_back(points.slice(2, 2, 1));
  return concat(coordinates, 2);
}

/// The matrix maps the centres of pixels. What falls outside the image is zero.
Value convertTransformImage(const TfliteNode& node) {
  const Value image = node[0];
  const Shape& size = node.output().declaredShape;
  require(image.rank() == 4 && image.dim(0) == 1 && count(size) == 4 && node[1].rank() == 3,
          "only the form with one image and a matrix of three axes is supported");
  Builder& builder = node.builder;
  const Values at = transformed(node[1], builder.iota(size[2], image.dtype()) + 0.5,
                                builder.iota(size[1], image.dtype()).unsqueeze(1) + 0.5);
  const Value x = at[0] - 0.5;
  const Value y = at[1] - 0.5;
  const auto isWithin = [&](const Value& position, int axis) {
    return equal(position,
                 clamp(position, 0.0, builder.extent(image.dim(axis) - 1, image.dtype())));
  };
  const Value samples = sampleBilinear(image, builder.extent(0), pixelsAround(y, image.dim(1)),
                                       pixelsAround(x, image.dim(2)));
  return select(minimum(isWithin(y, 1), isWithin(x, 2)).unsqueeze(2), samples, 0.0).unsqueeze(0);
}

/// Input 1 has an x and a y for each pixel of the result.
Value convertResampler(const TfliteNode& node) {
  const Value image = node[0];
  require(image.rank() == 4 && node[1].rank() == 4 && node[1].dim(3) == 2,
          "it takes images, and two coordinates for each pixel");
  const auto around = [&](int coordinate, int axis) {
    return pixelsAround(node[1].slice(3, coordinate, 1).squeeze(3), image.dim(axis));
  };
  return sampleBilinear(image, node.builder.iota(image.dim(0)).along(0, 3), around(1, 1),
                        around(0, 2));
}

}  // namespace

TfliteConverters tfliteMediaPipeConverters() {
  return {
      {"CUSTOM Convolution2DTransposeBias", {convertTransposeBias}},
      {"CUSTOM Landmarks2TransformMatrix", {convertLandmarksToMatrix}},
      {"CUSTOM MaxPoolingWithArgmax2D", {convertPoolWithPlaces}},
      {"CUSTOM MaxUnpooling2D", {convertUnpool}},
      {"CUSTOM Resampler", {convertResampler}},
      {"CUSTOM TransformLandmarks", {convertTransformLandmarks}},
      {"CUSTOM TransformTensorBilinear", {convertTransformImage}},
  };
}

}  // namespace hone
