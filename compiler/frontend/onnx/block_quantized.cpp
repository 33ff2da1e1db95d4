// ONNX Runtime's weights of a few bits, with a scale for each block of them.

#include "compiler/frontend/onnx/block_quantized.h"

#include "compiler/frontend/onnx/node.h"
#include "compiler/ops/block_weights.h"

namespace hone {
namespace {

int64_t blockSizeOf(OnnxNode& node, int64_t fallback) {
  const int64_t block = node.integer("block_size", fallback);
  require(block > 0 && block <= INT32_MAX, "a block_size of {} is out of range", block);
  return block;
}

/// For what does not pack: zero points between the integers, or terms whose blocks are listed.
Value multiplyAsFloats(const Value& x, const BlockWeights& weights, const Value& blockOfTerm) {
  const auto spread = [&](const Value& lines) {
    if (lines.rank() == 0) return lines.cast(DType::Float32);
    const Value all = blockOfTerm ? lines.gather(1, blockOfTerm) : lines.stretch(1, weights.block);
    return all.slice(1, 0, weights.numbers.dim(1)).cast(DType::Float32);
  };
  const Value floats =
      (weights.numbers.cast(DType::Float32) - spread(weights.zeros)) * spread(weights.scales);
  const Value y = x.withRank(2).op("matmul", {floats.transpose({1, 0})});
  return x.rank() == 1 ? y.squeeze(0) : y;
}

Value convertMatMulNBits(OnnxNode& node) {
  enum : uint8_t { kScales = 2, kZeros, kBlockOfRow, kBias };
  const auto depth = node.required<int64_t>("K");
  const auto columns = node.required<int64_t>("N");
  checkShape({depth, columns});
  const int64_t bits = node.integer("bits", 4);
  const int64_t block = blockSizeOf(node, 0);
  require(node.integer("weight_prepacked", 0) == 0, ErrorKind::Unsupported,
          "weights that are packed for a GPU are not supported");
  const auto inLines = [&](int position, bool isPacked, int64_t length) {
    const Value lines = node[position].reshape({columns, -1});
    return (isPacked ? unpackedBits(lines, bits) : lines).slice(1, 0, length);
  };
  const int64_t blocks = ceilDiv(depth, block);
  BlockWeights weights{inLines(1, true, depth), inLines(kScales, false, blocks), {}, block};
  weights.zeros = node.has(kZeros) ? inLines(kZeros, !isFloat(node[kZeros].dtype()), blocks)
                                   : weights.numbers.like(1 << (bits - 1));
  require(node[0].dim(-1) == depth && depth > 0 && columns > 0,
          "the input {} does not fit K={} and N={}", print(node[0].dims()), depth, columns);
  if (node.has(kBlockOfRow))
    node.builder.checkIndices(node[kBlockOfRow], {blocks}, Negatives::Refused);
  // The model itself asks for bytes with this level, and ONNX Runtime then rounds to them too.
  constexpr int64_t kLevelOfBytes = 4;
  const bool mayRound = node.integer("accuracy_level", 0) == kLevelOfBytes;
  constexpr int64_t kLongestBlock = 4096;
  const bool packs = !node.has(kBlockOfRow) && isPackableBlock(block) && block <= kLongestBlock &&
                     !isFloat(weights.zeros.dtype()) && weights.numbers.isKnown() &&
                     weights.zeros.isKnown();
  const Value product = packs ? multiplyByBlocks(node[0], weights, mayRound)
                              : multiplyAsFloats(node[0], weights, node.optional(kBlockOfRow));
  return node.has(kBias) ? product + node[kBias] : product;
}

/// What the 16 codes of bitsandbytes stand for: its FP4, or the quantiles of a normal distribution
/// that QLoRA calls NF4.
std::vector<float> codebookOf(bool isNormal) {
  if (isNormal) {
    return {-1.0F,        -0.69619280F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F,
            -0.09105004F, 0.0F,         0.07958030F,  0.16093020F,  0.24611230F,  0.33791524F,
            0.44070983F,  0.56261700F,  0.72295684F,  1.0F};
  }
  std::vector<float> values;
  for (const float sign : {1.0F, -1.0F}) {
    for (const float twelfths : {0.0F, 0.0625F, 8.0F, 12.0F, 4.0F, 6.0F, 2.0F, 3.0F})
      values.push_back(sign * twelfths / 12);
  }
  return values;
}

/// Its steps are uneven, so no product of integers serves it, and the weights become floats.
Value convertMatMulBnb4(OnnxNode& node) {
  const auto depth = node.required<int64_t>("K");
  const auto columns = node.required<int64_t>("N");
  checkShape({depth, columns});
  const int64_t block = blockSizeOf(node, 0);
  const Value codebook =
      node.builder.constant(Tensor::ofFloats({16}, codebookOf(node.flag("quant_type"))));
  node.ignore("training_mode");
  // The high half of a byte comes first.
  const Value codes = unpackedBits(node[1].reshape({-1, 1}), 4).reversed(1).reshape({-1});
  const Value values = codebook.gather(0, codes.slice(0, 0, depth * columns).cast(DType::Int32));
  const Value scales = node[2].reshape({-1}).stretch(0, block).slice(0, 0, depth * columns);
  const Value lines = (values * scales).reshape({columns, depth});
  const Value y = node[0].withRank(2).op(
      "matmul", {node.flag("transB", true) ? lines.transpose({1, 0}) : lines});
  return node[0].rank() == 1 ? y.squeeze(0) : y;
}

Value convertGatherBlockQuantized(OnnxNode& node) {
  const int64_t bits = node.integer("bits", 4);
  const int64_t block = blockSizeOf(node, 128);
  // The elements of int4 and uint4 have come apart when they were read.
  const bool isPacked = !node.nibbleInputs.contains(0);
  const Value numbers = isPacked ? unpackedBits(node[0], bits) : node[0];
  const int64_t axis = normalizeAxis(node.integer("quantize_axis", 1), numbers.rank());
  const auto spread = [&](const Value& x) {
    return x.stretch(axis, block).slice(axis, 0, numbers.dim(axis));
  };
  Value zeros = numbers.like(isPacked ? 1 << (bits - 1) : 0);
  if (node.has(3))
    zeros = spread(isPacked ? unpackedBits(node[3], bits).slice(-1, 0, node[2].dim(-1)) : node[3]);
  const int64_t along = node.integer("gather_axis", 0);
  const Value rows = numbers.op("dequantize", {spread(node[2]), zeros}).gather(along, node[1]);
  // An index out of range is no error here, and gives zeros.
  const Value extent = node.builder.extent(numbers.dim(along), node[1].dtype());
  Value isWithin = minimum(lessEqual(0.0 - extent, node[1]), less(node[1], extent));
  for (int64_t after = normalizeAxis(along, numbers.rank()) + 1; after < numbers.rank(); ++after)
    isWithin = isWithin.unsqueeze(-1);
  return select(isWithin, rows, 0.0);
}

}  // namespace

Value unpackedBits(const Value& bytes, int64_t bits) {
  require(bits == 2 || bits == 4 || bits == 8, "bits is {}, but must be 2, 4 or 8", bits);
  require(bytes.dtype() == DType::UInt8 && bytes.rank() > 0,
          "packed numbers must be a list of uint8, not {}", print(bytes.node().type));
  if (bits == 8) return bytes;
  Dims shape = bytes.dims();
  shape.back() = shape.back() * (8 / bits);
  if (bits == 4 && bytes.isKnown()) {
    checkShape(shape.capacities());
    return bytes.builder().constant(
        Tensor::ofNibbles({DType::UInt8, shape.capacities()}, bytes.tensor().bytes()));
  }
  const Value shifts = bytes.builder().iota(8 / bits, DType::UInt8) * static_cast<double>(bits);
  const Value numbers =
      binary("and", binary("shift_right", bytes.unsqueeze(-1), shifts), (1 << bits) - 1);
  return numbers.reshape(shape);
}

OnnxConverters onnxBlockQuantizedConverters() {
  return {
      {"com.microsoft.GatherBlockQuantized", convertGatherBlockQuantized},
      {"com.microsoft.MatMulBnb4", convertMatMulBnb4},
      {"com.microsoft.MatMulNBits", convertMatMulNBits},
  };
}

}  // namespace hone
