// ONNX's convolutions, pools, matrix products and normalizations.
#include <array>

#include "compiler/frontend/onnx_node.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

Shape channelsLastOrder(int rank) {
  require(rank >= 3, "the input needs a batch, a channel and a spatial axis, but has {} axes",
          rank);
  Shape order = axisRange(1, rank);
  order[0] = 0;
  order.push_back(1);
  return order;
}

NodeId toChannelsLast(OnnxNode& node) {
  return transpose(node.graph, node.input(0), channelsLastOrder(node.rank(0)));
}

NodeId toChannelsFirst(OnnxNode& node, NodeId value) {
  return transpose(node.graph, value, inversePermutation(channelsLastOrder(node.rank(0))));
}

/// Strides, dilations and explicit pads for sliding `window` over input 0.
Attrs windowAttrs(OnnxNode& node, const Shape& window) {
  const int spatial = count(window);
  const auto checked = [&](const std::string& name, Shape list, int length, int64_t least) {
    const auto valid = [&](int64_t value) { return value >= least && value < (1 << 30); };
    require(count(list) == length && std::ranges::all_of(list, valid),
            "{} is {}, but needs {} values of {} or more", name, print(list), length, least);
    return list;
  };
  const auto list = [&](const std::string& name, int length, int64_t least) {
    return checked(name, node.attribute<Shape>(name).value_or(Shape(length, least)), length, least);
  };
  checked("kernel_shape", window, node.rank(0) - 2, 1);
  const Shape strides = list("strides", spatial, 1);
  const Shape dilations = list("dilations", spatial, 1);
  Shape pads = list("pads", 2 * spatial, 0);
  const std::string mode = node.attribute<std::string>("auto_pad").value_or("NOTSET");
  if (mode == "SAME_UPPER" || mode == "SAME_LOWER") {
    for (int axis = 0; axis < spatial; ++axis) {
      const int64_t extent = node.shape(0)[axis + 2];
      const int64_t reach = (ceilDiv(extent, strides[axis]) - 1) * strides[axis] +
                            (window[axis] - 1) * dilations[axis] + 1;
      const int64_t total = std::max<int64_t>(reach - extent, 0);
      pads[axis] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      pads[spatial + axis] = total - pads[axis];
    }
  } else if (mode == "VALID") {
    pads.assign(pads.size(), 0);
  } else {
    require(mode == "NOTSET" || mode.empty(), "auto_pad={} is not supported", quote(mode));
  }
  return {{"strides", strides}, {"dilations", dilations}, {"pads", pads}};
}

NodeId convBias(OnnxNode& node, int64_t channels) {
  const Shape shape = node.shape(2);
  require(count(shape) == 1 && shape[0] >= channels, "a bias of shape {} does not fit {} channels",
          print(shape), channels);
  if (shape[0] == channels) return node.input(2);
  // PyTorch's exporter can share one bias between layers of different widths.
  node.warning = fmt::format("the bias has {} values for {} channels; the first {} are used",
                             shape[0], channels, channels);
  return node.op("slice", {node.input(2)},
                 {{"starts", {0}}, {"steps", {1}}, {"shape", {channels}}});
}

NodeId convertConv(OnnxNode& node) {
  const NodeId data = toChannelsLast(node);
  const Shape weights = node.shape(1);
  require(count(weights) == node.rank(0), "weights {} do not fit input {}", print(weights),
          print(node.shape(0)));
  const Shape window(weights.begin() + 2, weights.end());
  require(node.attribute<Shape>("kernel_shape").value_or(window) == window,
          "kernel_shape disagrees with the weights {}", print(weights));
  Attrs attrs = windowAttrs(node, window);
  attrs["groups"] = {node.integer("group", 1)};
  Shape order = axisRange(2, count(weights));
  order.insert(order.end(), {1, 0});
  NodeId result = node.op("conv", {data, transpose(node.graph, node.input(1), order)}, attrs);
  if (node.has(2)) result = node.op("add", {result, convBias(node, weights[0])});
  return toChannelsFirst(node, result);
}

/// Adds the end padding that ceil_mode implies. No window may start beyond the input.
Attrs withCeilMode(OnnxNode& node, Attrs attrs) {
  if (node.integer("ceil_mode", 0) == 0) return attrs;
  Shape& pads = attrs["pads"];
  const int spatial = count(pads) / 2;
  for (int axis = 0; axis < spatial; ++axis) {
    const int64_t stride = attrs["strides"][axis];
    const int64_t span = (attrs["window"][axis] - 1) * attrs["dilations"][axis] + 1;
    const int64_t inputEnd = node.shape(0)[axis + 2] + pads[axis];
    const int64_t lastStart = roundUp(inputEnd + pads[spatial + axis] - span, stride);
    if (lastStart < inputEnd) pads[spatial + axis] = lastStart + span - inputEnd;
  }
  return attrs;
}

Attrs poolAttrs(OnnxNode& node) {
  const auto window = node.required<Shape>("kernel_shape");
  Attrs attrs = windowAttrs(node, window);
  attrs["window"] = window;
  return attrs;
}

NodeId convertMaxPool(OnnxNode& node) {
  node.ignore("storage_order");  // Only for the indices output.
  const NodeId data = toChannelsLast(node);
  return toChannelsFirst(node, node.op("max_pool", {data}, withCeilMode(node, poolAttrs(node))));
}

/// A sum, divided by the same sum over ones, which folds to a table of window sizes.
NodeId convertAveragePool(OnnxNode& node) {
  const NodeId data = toChannelsLast(node);
  const Attrs stated = poolAttrs(node);
  Attrs attrs = withCeilMode(node, stated);
  const NodeId sum = node.op("sum_pool", {data}, attrs);
  Shape counted = node.graph.shape(data);
  counted.front() = counted.back() = 1;
  if (node.integer("count_include_pad", 0) != 0) {
    const Shape& pads = stated.at("pads");
    for (int i = 0; i < count(pads); ++i) {
      counted[1 + i % (count(pads) / 2)] += pads[i];
      attrs["pads"][i] -= pads[i];
    }
  }
  const NodeId one = scalar(node.graph, 1);
  const NodeId sizes = node.op("sum_pool", {broadcast(node.graph, one, counted)}, attrs);
  return toChannelsFirst(node, node.op("mul", {sum, node.op("div", {one, sizes})}));
}

NodeId globalPool(OnnxNode& node, std::string_view op) {
  const NodeId data = toChannelsLast(node);
  return toChannelsFirst(node, node.op(op, {data}, {{"axes", axisRange(1, node.rank(0) - 1)}}));
}

NodeId convertMatMul(OnnxNode& node) {
  NodeId left = node.input(0);
  NodeId right = node.input(1);
  if (node.rank(0) == 1) left = reshape(node.graph, left, {1, node.shape(0)[0]});
  if (node.rank(1) == 1) right = reshape(node.graph, right, {node.shape(1)[0], 1});
  const NodeId product = node.op("matmul", {left, right});
  Shape shape = node.graph.shape(product);
  if (node.rank(0) == 1) shape.erase(shape.end() - 2);
  if (node.rank(1) == 1) shape.pop_back();
  return reshape(node.graph, product, shape);
}

NodeId convertGemm(OnnxNode& node) {
  const auto matrix = [&](int position, const std::string& flag) {
    const Shape order = node.integer(flag, 0) != 0 ? Shape{1, 0} : Shape{0, 1};
    return transpose(node.graph, node.input(position), order);
  };
  const auto scaled = [&](NodeId value, float factor) {
    return factor == 1 ? value : node.op("mul", {value, scalar(node.graph, factor)});
  };
  const NodeId left = matrix(0, "transA");
  const NodeId product =
      scaled(node.op("matmul", {left, matrix(1, "transB")}), node.real("alpha", 1));
  const float beta = node.real("beta", 1);
  if (!node.has(2) || beta == 0) return product;
  return node.op("add", {product, scaled(node.input(2), beta)});
}

NodeId convertSoftmax(OnnxNode& node) {
  const bool singleAxis = node.opset >= 13;
  const int64_t axis = normalizeAxis(node.integer("axis", singleAxis ? -1 : 1), node.rank(0));
  return node.op("softmax", {node.input(0)},
                 {{"axes", axisRange(axis, singleAxis ? axis + 1 : node.rank(0))}});
}

NodeId convertLayerNorm(OnnxNode& node) {
  require(node.integer("stash_type", 1) == 1, "only stash_type=1 (float32) is supported");
  const int64_t axis = normalizeAxis(node.integer("axis", -1), node.rank(0));
  const NodeId bias = node.has(2) ? node.input(2) : scalar(node.graph, 0);
  const NodeId epsilon = scalar(node.graph, node.real("epsilon", 1e-5F));
  return node.op("layer_norm", {node.input(0), node.input(1), bias, epsilon},
                 {{"axes", axisRange(axis, node.rank(0))}});
}

NodeId convertBatchNorm(OnnxNode& node) {
  node.ignore("momentum");  // Only for training.
  require(node.integer("training_mode", 0) == 0 && node.integer("spatial", 1) == 1,
          "only inference with one statistic per channel is supported; export in eval mode");
  require(node.rank(0) >= 2, "the input has no channel axis");
  Shape perChannel(node.rank(0) - 1, 1);
  perChannel[0] = node.shape(0)[1];
  std::vector<NodeId> operands{node.input(0)};
  for (int i = 1; i <= 4; ++i) operands.push_back(reshape(node.graph, node.input(i), perChannel));
  operands.push_back(scalar(node.graph, node.real("epsilon", 1e-5F)));
  return node.op("batch_norm", operands);
}

constexpr auto kConverters = std::to_array<OnnxConverter>({
    {"AveragePool", convertAveragePool},
    {"BatchNormalization", convertBatchNorm},
    {"Conv", convertConv},
    {"Gemm", convertGemm},
    {"GlobalAveragePool", [](OnnxNode& node) { return globalPool(node, "reduce_mean"); }},
    {"GlobalMaxPool", [](OnnxNode& node) { return globalPool(node, "reduce_max"); }},
    {"LayerNormalization", convertLayerNorm},
    {"MatMul", convertMatMul},
    {"MaxPool", convertMaxPool},
    {"Softmax", convertSoftmax},
});

}  // namespace

std::span<const OnnxConverter> onnxLayerConverters() { return kConverters; }

}  // namespace hone
