// TFLite's convolutions, pools and matrix products, on floats and on bytes.

#include "compiler/frontend/compose/conv_transpose.h"
#include "compiler/frontend/tflite/shorts.h"
#include "compiler/ops/integer_product.h"

namespace hone {
namespace {

/// The operands of a layer, and its arithmetic. Weights that are quantized beside float data are
/// dequantized at compile time.
class Layer {
 public:
  /// The weights are input 1. `isPrecise` multiplies the scales as doubles, as TFLite does where
  /// the kernel has a multiplier for each channel.
  Layer(const TfliteNode& node, int data, int bias, bool isPrecise)
      : data(node[data]),
        bias(node.has(bias) ? node[bias] : Value()),
        node_(node),
        input_(node.input(data)),
        isPrecise_(isPrecise) {
    const bool isVoid = node.input(1).quantization.hasZeroScale;
    ofWeights_ = isVoid ? Quantization{{0}, {0}} : node.input(1).quantization;
    if (!input_.quantization) {
      weights = isVoid && isFloat(input_.dtype) ? node.weights(1).cast(input_.dtype) * 0.0
                                                : node.weights(1);
      return;
    }
    requireQuantized(input_);
    require(!isShort() || input_.quantization.zero() == 0,
            "int16 activations need a zero point of 0");
    require(ofWeights_ && std::ranges::count(ofWeights_.zeros, ofWeights_.zeros[0]) ==
                              count(ofWeights_.zeros),
            "the weights need one zero point");
    weights = Offset{node[1], node[1].like(static_cast<double>(ofWeights_.zeros[0]))}.centred();
  }

  Value multiply(std::string_view op, const Value& right, const Attrs& attrs = {},
                 bool addsBias = true) const {
    const Value added = addsBias ? bias : Value();
    if (isShort()) {
      const Value sums = shortProduct(op, attrs, data, right);
      return added ? sums + added.cast(DType::Int64) : sums;
    }
    if (input_.quantization)
      return integerProduct(op, attrs, {data, data.like(input_.quantization.zero())}, {right},
                            added);
    const Value product = data.op(op, {right}, attrs);
    return added ? product + added : product;
  }

  Value convolve(const Value& right, const Window& window, int64_t groups) {
    data =
        window.withMargins(data, data.like(input_.quantization ? input_.quantization.zero() : 0));
    return multiply("conv", right, window.convAttrs(groups));
  }

  Value finish(const Value& sums, tfl::Activation activation) const {
    if (!input_.quantization) return activate(sums, activation);
    const QuantizedRange range(node_.output(), activation);
    const bool isWide = isShort() && (!bias || bias.dtype() == DType::Int64);
    return isWide ? requantizeWide(sums, multipliersFor(sums), range)
                  : requantize(sums.cast(DType::Int32), multipliersFor(sums), range);
  }

  /// Marks what finish() gave as the composite `name`.
  Value mark(const Value& result, tfl::Activation activation, const std::string& name,
             Attrs attrs = {}) const {
    if (!input_.quantization) return result;
    attrs.merge(quantizationAttrs(node_, {node_.output(), activation}, multipliersFor(result)));
    return markInt8(node_, result, name, std::move(attrs));
  }

  Value data;
  Value weights;
  Value bias;

 private:
  bool isShort() const { return input_.quantization && input_.dtype == DType::Int16; }

  std::vector<Multiplier> multipliersFor(const Value& sums) const {
    const std::vector<float>& scales = ofWeights_.scales;
    require(scales.size() == 1 || count(scales) == sums.extent(-1),
            "{} scales do not fit {} channels", scales.size(), sums.extent(-1));
    const float scale = input_.quantization.scale();
    std::vector<Multiplier> multipliers;
    for (const float other : scales)
      multipliers.emplace_back((isPrecise_ ? double{scale} * other : scale * other) /
                               node_.output().quantization.scale());
    return multipliers;
  }
  const TfliteNode& node_;
  const TfliteOperand& input_;
  bool isPrecise_;
  Quantization ofWeights_;
};

Window windowOf(const Value& x, tfl::Padding padding, const Shape& size, const Shape& strides,
                const Shape& dilations) {
  require(padding == tfl::Padding::SAME || padding == tfl::Padding::VALID,
          "the padding is unknown");
  Window window(x, size, strides, dilations, Shape(2 * size.size(), 0));
  if (padding == tfl::Padding::SAME) window.padToSame(spatialShape(x), true);
  return window;
}

/// `reorder` puts the weights in the core operator's order.
template <class Options>
Value convolve(const TfliteNode& node, const std::string& composite,
               const std::function<Value(const Value&)>& reorder) {
  const auto& options = node.options<Options>();
  Layer layer(node, 0, 2, node[0].dtype() != DType::UInt8);
  const Value weights = reorder(layer.weights);
  const Window window = windowOf(
      layer.data, options.padding(), {weights.extent(0), weights.extent(1)},
      {options.stride_h(), options.stride_w()}, {options.dilation_h(), options.dilation_w()});
  const int64_t groups = layer.data.extent(-1) / std::max<int64_t>(weights.extent(2), 1);
  return layer.mark(layer.finish(layer.convolve(weights, window, groups), options.activation()),
                    options.activation(), composite, window.convAttrs(groups));
}

Value filtersLast(const Value& weights) { return weights.transpose({1, 2, 3, 0}); }

Value convertDepthwise(const TfliteNode& node) {
  return convolve<tfl::DepthwiseConv>(node, "qnn.depthwise_conv2d", [](const Value& weights) {
    return weights.squeeze(0).unsqueeze(2);
  });
}

Value convertConv3d(const TfliteNode& node) {
  const auto& options = node.options<tfl::Conv3d>();
  Layer layer(node, 0, 2, true);
  const Window window = windowOf(
      layer.data, options.padding(), {node[1].extent(0), node[1].extent(1), node[1].extent(2)},
      {options.stride_d(), options.stride_h(), options.stride_w()},
      {options.dilation_d(), options.dilation_h(), options.dilation_w()});
  return layer.finish(layer.convolve(layer.weights, window, 1), options.activation());
}

Value convertTransposeConv(const TfliteNode& node) {
  const auto& options = node.options<tfl::TransposeConv>();
  const Layer layer(node, 2, 3, node[2].dtype() != DType::UInt8);
  const Dims shape = node.formulas(0);
  require(shape.size() == 4, "the output needs 4 axes");
  const Value result = layer.data.like(0).broadcast(shape);
  const Window window = windowOf(result, options.padding(), {node[1].extent(1), node[1].extent(2)},
                                 {options.stride_h(), options.stride_w()}, {1, 1});
  require(
      !window.margins.varies(),
      "its padding depends on the remainder of {} by the strides; give those dimensions one value",
      print(spatialShape(result)));
  const Value sums =
      convTranspose(layer.data, filtersLast(layer.weights), window, 1, spatialShape(result),
                    [&](const Value& weights, const Attrs& attrs) {
                      return layer.multiply("conv", weights, attrs, false);
                    });
  return layer.finish(layer.bias ? sums + layer.bias.cast(sums.dtype()) : sums,
                      options.activation());
}

Value convertFullyConnected(const TfliteNode& node) {
  const auto& options = node.options<tfl::FullyConnected>();
  require(!options.shuffled(), ErrorKind::Unsupported, "shuffled weights are not supported");
  Layer layer(node, 0, 2, node.input(1).quantization.scales.size() > 1);
  layer.data = layer.data.reshape({-1, node[1].extent(1)});
  const Value result = layer.mark(
      layer.finish(layer.multiply("matmul", layer.weights.transpose({1, 0})), options.activation()),
      options.activation(), "qnn.dense");
  if (!options.keep_axes() || node[0].rank() == 0) return result;
  Dims shape = node[0].dims();
  shape.back() = result.extent(1);
  return result.reshape(shape);
}

Value convertBatchMatMul(const TfliteNode& node) {
  const auto& options = node.options<tfl::BatchMatMul>();
  Layer layer(node, 0, 2, false);
  if (options.transpose_left()) layer.data = layer.data.moveAxis(-1, -2);
  const Value product = layer.multiply(
      "matmul", options.transpose_right() ? layer.weights.moveAxis(-1, -2) : layer.weights);
  return node.output().dtype == DType::Int32 ? product.cast(DType::Int32)
                                             : layer.finish(product, tfl::Activation::NONE);
}

Window poolWindow(const TfliteNode& node) {
  const auto& options = node.options<tfl::Pool>();
  return windowOf(node[0], options.padding(), {options.height(), options.width()},
                  {options.stride_h(), options.stride_w()}, {1, 1});
}

Value finishPool(const TfliteNode& node, const Value& x, const std::string& composite = "") {
  const tfl::Activation activation = node.options<tfl::Pool>().activation();
  if (!node.output().quantization) return activate(x, activation);
  const QuantizedRange range(node.output(), activation);
  Attrs attrs = poolWindow(node).poolAttrs();
  attrs.merge(quantizationAttrs(node, range, {}));
  return markInt8(node, range.clampAndNarrow(x), composite, std::move(attrs));
}

Value averageOf(const TfliteNode& node, const Value& x) {
  const Window window = poolWindow(node);
  const Value sum = window.sums(x);
  const Value size = windowSizes(x, window, nullptr, sum.dtype());
  if (isFloat(sum.dtype())) return sum / size;
  return select(less(0.0, sum), sum + size / 2, sum - size / 2) / size;
}

}  // namespace

TfliteConverters tfliteLayerConverters() {
  return {
      {"AVERAGE_POOL_2D", forAnyType([](const TfliteNode& node) {
         return finishPool(node, averageOf(node, node[0]), "qnn.avg_pool2d");
       })},
      {"BATCH_MATMUL", forAnyType(convertBatchMatMul)},
      {"CONV_2D", forAnyType([](const TfliteNode& node) {
         return convolve<tfl::Conv>(node, "qnn.conv2d", filtersLast);
       })},
      {"CONV_3D", {convertConv3d}},
      {"DEPTHWISE_CONV_2D", forAnyType(convertDepthwise)},
      {"FULLY_CONNECTED", forAnyType(convertFullyConnected)},
      {"L2_POOL_2D", {[](const TfliteNode& node) {
         return finishPool(node, averageOf(node, node[0] * node[0]).op("sqrt"));
       }}},
      {"MAX_POOL_2D", forAnyType([](const TfliteNode& node) {
         return finishPool(node, poolWindow(node).maxima(node[0]), "qnn.max_pool2d");
       })},
      {"TRANSPOSE_CONV", forAnyType(convertTransposeConv)},
  };
}

}  // namespace hone
