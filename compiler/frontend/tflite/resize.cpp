#include "compiler/frontend/compose/resample.h"
#include "compiler/frontend/tflite/node.h"

namespace hone {
namespace {

/// Along one axis, `from` steps of the input match `to` steps of the result.
struct Mapping {
  float scale() const { return static_cast<float>(from) / static_cast<float>(to); }

  int64_t from;
  int64_t to;
  bool alignsCorners;
  bool halfPixel;
};

template <class Options>
Value resize(const TfliteNode& node, Value x, std::vector<Tap> (*tapsOf)(const Mapping&, int64_t)) {
  const auto& options = node.options<Options>();
  const Shape extents = node.integers(1);
  require(extents.size() == 2 && x.rank() == 4, "an image has 4 axes, and its size 2");
  for (const int axis : {1, 2}) {
    const int64_t extent = extents[axis - 1];
    require(extent > 0, "the new size must be positive");
    const int64_t ends = options.align_corners() && extent > 1 ? 1 : 0;
    const Mapping mapping{x.extent(axis) - ends, extent - ends, options.align_corners(),
                          options.half_pixel()};
    x = resample(x, axis, extent, [&](int64_t position) { return tapsOf(mapping, position); });
  }
  return x;
}

std::vector<Tap> nearest(const Mapping& mapping, int64_t position) {
  const float source =
      (static_cast<float>(position) + (mapping.halfPixel ? 0.5F : 0)) * mapping.scale();
  return {{static_cast<int64_t>(mapping.alignsCorners ? std::round(source) : source)}};
}

std::vector<Tap> linear(const Mapping& mapping, int64_t position) {
  const float offset = mapping.halfPixel ? 0.5F : 0;
  const float source = (static_cast<float>(position) + offset) * mapping.scale() - offset;
  const auto below = static_cast<int64_t>(std::floor(source));
  const double fraction = source - std::floor(source);
  // A neighbour that has no weight is not read, since it may be NaN.
  return {{below, 1 - fraction}, {fraction > 0 ? below + 1 : below, fraction}};
}

/// Uint8 is interpolated in floats. That rounds in a way of its own unless every product is exact.
std::vector<Tap> exactLinear(const Mapping& mapping, int64_t position) {
  std::vector<Tap> taps = linear(mapping, position);
  require(std::fmod(taps[1].weight, 0x1p-8) == 0,
          "uint8 can only be resized exactly by powers of two; convert the model to int8");
  return taps;
}

/// Int8 and int16 are interpolated with 10 bits of fraction on each axis.
std::vector<Tap> fixedLinear(const Mapping& mapping, int64_t position) {
  constexpr int64_t kOne = 1024;
  const int64_t step = (kOne * mapping.from + mapping.to / 2) / mapping.to;
  const int64_t source = position * step + (mapping.halfPixel ? step / 2 - kOne / 2 : 0);
  const auto fraction = static_cast<double>(floorMod(source, kOne));
  return {{floorDiv(source, kOne), kOne - fraction}, {floorDiv(source, kOne) + 1, fraction}};
}

Value quantizedBilinear(const TfliteNode& node) {
  if (node[0].dtype() == DType::UInt8)
    return (resize<tfl::ResizeBilinear>(node, node[0].cast(DType::Float32), exactLinear) + 0.5)
        .cast(DType::UInt8);
  const DType dtype = node[0].dtype();
  require(dtype == DType::Int8 || dtype == DType::Int16,
          "only int8, uint8 and int16 activations are supported");
  const DType wide = dtype == DType::Int8 ? DType::Int32 : DType::Int64;
  const Value sum = resize<tfl::ResizeBilinear>(node, node[0].cast(wide), fixedLinear);
  return binary("shift_right",
                sum + binary("shift_right", sum, 8 * info(wide).bytes - 1) + (1 << 19), 20)
      .cast(dtype);
}

Value convertBilinear(const TfliteNode& node) {
  return isFloat(node[0].dtype()) ? resize<tfl::ResizeBilinear>(node, node[0], linear)
                                  : quantizedBilinear(node);
}

}  // namespace

TfliteConverters tfliteResizeConverters() {
  return {
      {"RESIZE_BILINEAR", forAnyType(convertBilinear)},
      {"RESIZE_NEAREST_NEIGHBOR", forAnyType([](const TfliteNode& node) {
         return resize<tfl::ResizeNearest>(node, node[0], nearest);
       })},
  };
}

}  // namespace hone
