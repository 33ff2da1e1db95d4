// ONNX's convolutions and pools. They are channels-first, and the core operators channels-last.

#include "compiler/frontend/compose/windows.h"

#include "compiler/frontend/compose/conv_transpose.h"
#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/onnx/node.h"
#include "compiler/ops/integer_product.h"

namespace hone {
namespace {

Value dataOf(const OnnxNode& node) {
  spatialShape(node[0]);
  return node[0].moveAxis(1, -1);
}

Value channelsFirst(const Value& x) { return x.moveAxis(-1, 1); }

Window statedWindow(OnnxNode& node, const Value& x, const Shape& size) {
  const auto list = [&](const std::string& name, size_t length, int64_t fallback) {
    const Shape values = node.attribute<Shape>(name).value_or(Shape());
    return values.empty() ? Shape(length, fallback) : values;
  };
  require(node.attribute<Shape>("kernel_shape").value_or(size) == size,
          "kernel_shape disagrees with the weights' {}", print(size));
  return {x, size, list("strides", size.size(), 1), list("dilations", size.size(), 1),
          list("pads", 2 * size.size(), 0)};
}

std::string autoPad(OnnxNode& node) {
  return node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
}

Window windowOf(OnnxNode& node, const Value& x, const Shape& size) {
  Window window = statedWindow(node, x, size);
  const std::string mode = autoPad(node);
  if (mode.starts_with("SAME")) window.padToSame(spatialShape(x), mode == "SAME_UPPER");
  if (mode == "VALID") window.pads.assign(window.pads.size(), 0);
  return window;
}

Shape windowSize(const Value& weights) {
  spatialShape(weights);
  return {weights.shape().begin() + 2, weights.shape().end()};
}

Value windowFirst(const Value& weights) { return weights.moveAxis(1, -1).moveAxis(0, -1); }

Value withBias(OnnxNode& node, const Value& x) {
  if (!node.has(2)) return x;
  const int64_t channels = x.extent(-1);
  require(node[2].rank() == 1 && node[2].extent(0) >= channels,
          "a bias of shape {} does not fit {} channels", print(node[2].shape()), channels);
  // PyTorch's exporter can share one bias between layers of different widths.
  if (node[2].extent(0) > channels) {
    node.warning = fmt::format("the bias has {} values for {} channels; the first {} are used",
                               node[2].extent(0), channels, channels);
  }
  return x + node[2].slice(0, 0, channels);
}

Value convertConv(OnnxNode& node) {
  const Value x = dataOf(node);
  const Window window = windowOf(node, x, windowSize(node[1]));
  const Attrs attrs = window.convAttrs(node.integer("group", 1));
  return channelsFirst(
      withBias(node, window.withMargins(x, x.like(0)).op("conv", {windowFirst(node[1])}, attrs)));
}

/// A depthwise convolution over this run's positions and the last ones of the run before.
Values convertCausalConv(OnnxNode& node) {
  require(node[0].rank() == 3 && node[1].rank() == 3 && node.integer("ndim", 1) == 1,
          "the input and the weights have 3 axes");
  const Value x = node[0];
  const int64_t remembered = node[1].extent(2) - 1;
  const Value all = node.has(3) ? concat({node[3], x}, 2) : x.pad(2, remembered, 0, x.like(0));
  const Attrs attrs{
      {"strides", {1}}, {"dilations", {1}}, {"pads", {0, 0}}, {"groups", {x.extent(1)}}};
  Value y = withBias(node, all.moveAxis(1, -1).op("conv", {windowFirst(node[1])}, attrs));
  if (node.choice("activation", {"none", "silu", "swish"}) != "none") y = y * y.op("sigmoid");
  return {channelsFirst(y), all.sliceWithin(2, x.dim(2), remembered)};
}

Value convertConvInteger(OnnxNode& node) {
  const Value x = dataOf(node);
  const Window window = windowOf(node, x, windowSize(node[1]));
  const Value padded = window.withMargins(x, node.has(2) ? node[2] : x.like(0));
  return channelsFirst(integerProduct("conv", window.convAttrs(node.integer("group", 1)),
                                      {padded, node.optional(2)},
                                      {windowFirst(node[1]), node.optional(3)}));
}

Value convertConvTranspose(OnnxNode& node) {
  const Value x = dataOf(node);
  Window window = statedWindow(node, x, windowSize(node[1]));
  const int spatial = window.rank();
  const std::string mode = autoPad(node);
  const Shape extra = node.attribute<Shape>("output_padding").value_or(Shape(spatial, 0));
  const Shape wanted = node.attribute<Shape>("output_shape").value_or(Shape());
  require(count(extra) == spatial && (wanted.empty() || count(wanted) >= spatial),
          "output_padding or output_shape does not fit the input");
  checkShape(extra);
  checkShape(wanted);
  Dims extents;
  for (int axis = 0; axis < spatial; ++axis) {
    const Dim whole =
        (x.dim(axis + 1) - 1) * window.strides[axis] + window.span(axis) + extra[axis];
    if (mode == "VALID") window.setPadding(axis, 0, true);
    Dim extent = whole - window.pads[axis] - window.pads[spatial + axis];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      extent = wanted.empty() ? x.dim(axis + 1) * window.strides[axis]
                              : wanted[count(wanted) - spatial + axis];
      require(!(whole - extent).varies(),
              "its output_shape fixes an axis that varies; give that dimension one value");
      window.setPadding(axis, std::max<int64_t>((whole - extent).constant(), 0),
                        mode == "SAME_UPPER");
    }
    extents.push_back(extent);
  }
  // The weights are [input channels, filters of a group, window...].
  const int64_t groups = node.integer("group", 1);
  require(groups > 0, "group must be positive");
  Shape shape = node[1].shape();
  shape[0] /= groups;
  shape.insert(shape.begin(), groups);
  Shape flat = window.size;
  flat.insert(flat.end(), {shape[1], -1});
  const Value weights =
      node[1].reshape(shape).moveAxis(1, -1).moveAxis(0, -1).moveAxis(0, -1).reshape(flat);
  const auto convolve = [&](const Value& phases, const Attrs& attrs) {
    return x.op("conv", {phases}, attrs);
  };
  return channelsFirst(
      withBias(node, convTranspose(x, weights, window, groups, extents, convolve)));
}

/// Adds the end padding that ceil_mode implies. No window may start beyond the input.
Window withCeilMode(OnnxNode& node, const Value& x, Window window) {
  if (!node.flag("ceil_mode")) return window;
  for (int axis = 0; axis < window.rank(); ++axis) {
    int64_t& after = window.pads[window.rank() + axis];
    if (x.dim(axis + 1).varies()) {
      // A window that fits in less padding than its span starts within the input.
      after = std::max(after, std::min(after + window.strides[axis], window.span(axis)) - 1);
      continue;
    }
    const int64_t inputEnd = x.extent(axis + 1) + window.pads[axis];
    const int64_t lastStart = roundUp(inputEnd + after - window.span(axis), window.strides[axis]);
    if (lastStart < inputEnd) after = lastStart + window.span(axis) - inputEnd;
  }
  return window;
}

Window poolWindow(OnnxNode& node, const Value& x) {
  return windowOf(node, x, node.required<Shape>("kernel_shape"));
}

/// Where in the flat channels-first input each maximum lies. The earliest one in its window counts.
Value positionsOfMaxima(const Value& x, const Value& maxima, const Window& window,
                        bool columnMajor) {
  Dims shape = channelsFirst(x).dims();
  Shape order = axisRange(0, x.rank());
  if (columnMajor) {
    std::reverse(shape.begin() + 2, shape.end());
    std::reverse(order.begin() + 2, order.end());
  }
  Values padded{x,
                x.builder().iota(shape.product()).reshape(shape).transpose(order).moveAxis(1, -1)};
  const Values fills{x.like(0), padded[1].like(-1)};
  for (const int i : {0, 1}) padded[i] = window.withMargins(padded[i], fills[i]);
  for (int axis = 0; axis < window.rank(); ++axis) {
    for (const int i : {0, 1})
      padded[i] =
          padded[i].pad(axis + 1, window.pads[axis], window.pads[window.rank() + axis], fills[i]);
  }
  checkShape(window.size);
  Value found = fills[1];
  for (int64_t tap = elementCount(window.size) - 1; tap >= 0; --tap) {
    Values under = padded;
    const Indices offsets = unflatten(tap, window.size);
    for (int axis = 0; axis < window.rank(); ++axis) {
      for (Value& one : under)
        one = one.slice(axis + 1, offsets[axis].constant() * window.dilations[axis],
                        maxima.dim(axis + 1), window.strides[axis]);
    }
    found = select(minimum(equal(under[0], maxima), lessEqual(0.0, under[1])), under[1], found);
  }
  return found;
}

Values convertMaxPool(OnnxNode& node) {
  const bool columnMajor = node.flag("storage_order");
  const Value x = dataOf(node);
  const Window window = withCeilMode(node, x, poolWindow(node, x));
  const Value maxima = window.maxima(x);
  if (node.outputCount == 1) return {channelsFirst(maxima)};
  return {channelsFirst(maxima), channelsFirst(positionsOfMaxima(x, maxima, window, columnMajor))};
}

Value convertAveragePool(OnnxNode& node) {
  const Value x = dataOf(node);
  const Window stated = poolWindow(node, x);
  const Window window = withCeilMode(node, x, stated);
  const Window* counted = node.flag("count_include_pad") ? &stated : nullptr;
  const Value sum = window.sums(x);
  // A window may lie wholly in the padding.
  return channelsFirst(sum * (1 / maximum(windowSizes(x, window, counted, x.dtype()), 1)));
}

Value lpNorm(OnnxNode& node, const std::function<Value(const Value&)>& sum) {
  const auto p = static_cast<double>(node.integer("p", 2));
  const Value x = dataOf(node);
  return channelsFirst(power(sum(power(x.op("abs"), x.like(p))), x.like(1 / p)));
}

Value convertLpPool(OnnxNode& node) {
  return lpNorm(node,
                [&](const Value& x) { return withCeilMode(node, x, poolWindow(node, x)).sums(x); });
}

Value overImage(const Value& x, std::string_view op) {
  return x.reduce(op, axisRange(1, x.rank() - 1));
}

Value convertGlobalLpPool(OnnxNode& node) {
  return lpNorm(node, [](const Value& x) { return overImage(x, "reduce_sum"); });
}

OnnxConverter globalPool(std::string_view op) {
  return [=](OnnxNode& node) { return channelsFirst(overImage(dataOf(node), op)); };
}

}  // namespace

OnnxConverters onnxWindowConverters() {
  return {
      {"AveragePool", convertAveragePool},
      {"CausalConvWithState", convertCausalConv},
      {"Conv", convertConv},
      {"ConvInteger", convertConvInteger},
      {"ConvTranspose", convertConvTranspose},
      {"GlobalAveragePool", globalPool("reduce_mean")},
      {"GlobalLpPool", convertGlobalLpPool},
      {"GlobalMaxPool", globalPool("reduce_max")},
      {"LpPool", convertLpPool},
      {"MaxPool", convertMaxPool},
      {"com.microsoft.CausalConvWithState", convertCausalConv},
  };
}

}  // namespace hone
