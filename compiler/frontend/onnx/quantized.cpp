// A quantized operator is the float one between a dequantize and a quantize. The pass
// useIntegerKernels() then makes integer kernels of it, as of a model that is written that way.

#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

/// The scale at `position` and the zero point after it, shaped to go with `x` along `axis`.
Values parameters(const OnnxNode& node, int position, const Value& x, DType integers, int64_t axis,
                  int64_t block = 0) {
  Values both{node[position],
              node.has(position + 1) ? node[position + 1] : node.builder.scalar(integers, 0)};
  for (Value& one : both) {
    if (one.isSingle()) {
      one = one.reshape({});
    } else if (block > 0) {
      one = one.stretch(axis, block).slice(axis, 0, x.dim(axis));
    } else if (one.rank() == 1) {
      one = one.along(axis, x.rank());
    }
  }
  return both;
}

/// The input at `position`, by the scale and the zero point that follow it.
Value dequantized(const OnnxNode& node, int position, int64_t axis = 1, int64_t block = 0) {
  const Value x = node[position];
  const Values both = parameters(node, position + 1, x, x.dtype(), axis, block);
  // 8-bit floats have been widened already.
  return isFloat(x.dtype()) ? (x - both[1]) * both[0] : x.op("dequantize", both);
}

Value quantized(const OnnxNode& node, const Value& x, int scale, DType fallback) {
  return x.op("quantize", parameters(node, scale, x, fallback, 1));
}

Value convertQuantize(OnnxNode& node) {
  node.ignore("saturate");  // Only for 8-bit floats.
  require(contains(Shape{0, 1}, node.integer("precision", 0)),
          "only a precision of float32 is supported");
  const int64_t stated = node.integer("output_dtype", 0);
  const Value x = node[0].cast(DType::Float32);
  const DType integers = stated == 0 ? DType::UInt8 : onnxDType(stated);
  return x.op("quantize", parameters(node, 1, x, integers, node.integer("axis", 1),
                                     node.integer("block_size", 0)));
}

Value convertDequantize(OnnxNode& node) {
  const Value x = dequantized(node, 0, node.integer("axis", 1), node.integer("block_size", 0));
  const int64_t stated = node.integer("output_dtype", 0);
  if (stated != 0) node.isHalf = onnxDType(stated) == DType::Float16;
  return x;
}

Values convertDynamicQuantize(OnnxNode& node) {
  const Value x = node[0];
  const Shape all = axisRange(0, x.rank());
  const Value lowest = minimum(x.reduce("reduce_min", all, false), 0.0);
  const Value span = maximum(x.reduce("reduce_max", all, false), 0.0) - lowest;
  const Value scale = select(equal(span, 0.0), 1, span / 255);
  const Value zero = negate(lowest / scale).op("round_even").cast(DType::UInt8);
  return {x.op("quantize", {scale, zero}), scale, zero};
}

/// An int32 bias counts in units of the product of both scales.
Value realBias(const OnnxNode& node, int position) {
  return node.has(position)
             ? node[position].cast(DType::Float32) * (node[1].reshape({}) * node[4].reshape({-1}))
             : Value();
}

Value convertQLinearConv(OnnxNode& node) {
  const bool channelsLast = node.flag("channels_last");
  const Value x = channelsLast ? dequantized(node, 0).moveAxis(-1, 1) : dequantized(node, 0);
  const Value y = node.convertAs("Conv", {x, dequantized(node, 3, 0), realBias(node, 8)});
  return quantized(node, channelsLast ? y.moveAxis(1, -1) : y, 6, node[0].dtype());
}

/// The product of the bytes `a` and of input 1, in floats. `scale` is that of both.
Value scaledProduct(OnnxNode& node, const Value& a, const Value& zeroOfA, const Value& zeroOfB,
                    const Value& scale, const Value& bias) {
  const Value y =
      node.convertAs("MatMulInteger", {a, node[1], zeroOfA, zeroOfB}).cast(DType::Float32) * scale;
  return bias ? y + bias : y;
}

Value convertMatMulIntegerToFloat(OnnxNode& node) {
  const Value zero = node.has(4) && node[4].isSingle() ? node[4].reshape({}) : node.optional(4);
  return scaledProduct(node, node[0], zero, node.optional(5), node[2] * node[3], node.optional(6));
}

Value convertDynamicQuantizeMatMul(OnnxNode& node) {
  const Values a = convertDynamicQuantize(node);
  return scaledProduct(node, a[0], a[2], node.optional(3), a[1] * node[2], node.optional(4));
}

Value convertQLinearMatMul(OnnxNode& node) {
  return quantized(node,
                   node.convertAs("MatMul", {dequantized(node, 0, -2), dequantized(node, 3, -1)}),
                   6, node[0].dtype());
}

Value convertQGemm(OnnxNode& node) {
  const Value weights = dequantized(node, 3, node.flag("transB") ? 0 : 1);
  const Value bias = node.has(6) ? realBias(node, 6) * node.real("alpha", 1) : Value();
  const Value y = node.convertAs("Gemm", {dequantized(node, 0), weights, bias});
  return node.has(7) ? quantized(node, y, 7, node[0].dtype()) : y;
}

/// The float operator `type`, on the first `operands` triples of inputs.
OnnxConverter around(std::string_view type, int operands) {
  return [=](OnnxNode& node) {
    const bool channelsLast = node.flag("channels_last");
    Values reals;
    for (int i = 0; i < operands; ++i) reals.push_back(dequantized(node, 3 * i));
    const Value y = channelsLast ? node.convertAs(type, {reals[0].moveAxis(-1, 1)}).moveAxis(1, -1)
                                 : node.convertAs(type, reals);
    return quantized(node, y, 3 * operands, node[0].dtype());
  };
}

Value convertSoftmax(OnnxNode& node) {
  const int64_t axis = normalizeAxis(node.integer("axis", -1), node[0].rank());
  const Shape axes =
      axisRange(axis, node.required<int64_t>("opset") >= 13 ? axis + 1 : node[0].rank());
  return quantized(node, softmax(dequantized(node, 0), axes), 3, node[0].dtype());
}

Value convertQLinearConcat(OnnxNode& node) {
  Values parts;
  for (int position = 2; position < count(node.inputs); position += 3)
    parts.push_back(dequantized(node, position));
  return quantized(node, node.convertAs("Concat", parts), 0, node[2].dtype());
}

Value convertWhere(OnnxNode& node) {
  return quantized(node, select(node[0], dequantized(node, 1), dequantized(node, 4)), 7,
                   node[1].dtype());
}

}  // namespace

OnnxConverters onnxQuantizedConverters() {
  return {
      {"DequantizeLinear", convertDequantize},
      {"DynamicQuantizeLinear", convertDynamicQuantize},
      {"QLinearConv", convertQLinearConv},
      {"QLinearMatMul", convertQLinearMatMul},
      {"QuantizeLinear", convertQuantize},
      {"com.microsoft.DequantizeLinear", convertDequantize},
      {"com.microsoft.DynamicQuantizeMatMul", convertDynamicQuantizeMatMul},
      {"com.microsoft.MatMulIntegerToFloat", convertMatMulIntegerToFloat},
      {"com.microsoft.QGemm", convertQGemm},
      {"com.microsoft.QLinearAdd", around("Add", 2)},
      {"com.microsoft.QLinearAveragePool", around("AveragePool", 1)},
      {"com.microsoft.QLinearConcat", convertQLinearConcat},
      {"com.microsoft.QLinearConv", convertQLinearConv},
      {"com.microsoft.QLinearGlobalAveragePool", around("GlobalAveragePool", 1)},
      {"com.microsoft.QLinearLeakyRelu", around("LeakyRelu", 1)},
      {"com.microsoft.QLinearMul", around("Mul", 2)},
      {"com.microsoft.QLinearSigmoid", around("Sigmoid", 1)},
      {"com.microsoft.QLinearSoftmax", convertSoftmax},
      {"com.microsoft.QLinearWhere", convertWhere},
      {"com.microsoft.QuantizeLinear", convertQuantize},
  };
}

}  // namespace hone
