#include "compiler/ops/block_weights.h"

#include <bit>

#include "compiler/ops/block_codes.h"

namespace hone {
namespace {

/// The operands of block_matmul, with a column for each line, and with whole blocks.
struct PackedWeights {
  Value words;
  Value scales;
  Value zeros;
  int64_t bits = 4;
};

int numberAt(const Tensor& bytes, int64_t position) {
  const uint8_t byte = bytes.data<uint8_t>()[position];
  return bytes.type().dtype == DType::Int8 ? int{static_cast<int8_t>(byte)} : int{byte};
}

/// `[term, line]`, with `lowest` as 0.
Tensor codesOf(const Tensor& numbers, int lowest) {
  constexpr int64_t kLinesAtOnce = 64;
  const int64_t lines = numbers.type().shape[0];
  const int64_t depth = numbers.type().shape[1];
  Tensor codes({DType::UInt8, {depth, lines}});
  for (int64_t first = 0; first < lines; first += kLinesAtOnce) {
    for (int64_t term = 0; term < depth; ++term) {
      for (int64_t line = first; line < std::min(first + kLinesAtOnce, lines); ++line) {
        codes.data<uint8_t>()[term * lines + line] =
            static_cast<uint8_t>(numbers.data<uint8_t>()[line * depth + term] - lowest);
      }
    }
  }
  return codes;
}

PackedWeights packWeights(const BlockWeights& weights) {
  const Tensor numbers = weights.numbers.tensor();
  int lowest = 0;
  int highest = 0;
  for (const Tensor& bytes : {numbers, weights.zeros.tensor()}) {
    for (int64_t i = 0, elements = bytes.type().elements(); i < elements; ++i) {
      lowest = std::min(lowest, numberAt(bytes, i));
      highest = std::max(highest, numberAt(bytes, i));
    }
  }
  const int64_t bits = highest - lowest < 16 ? 4 : 8;
  const int64_t depth = roundUp(numbers.type().shape[1], weights.block);
  const Value zeros = (weights.zeros.cast(DType::Int32) - lowest).cast(DType::UInt8);
  const Tensor known = zeros.tensor();
  const std::string_view each = known.bytes();
  const bool areEqual = each.find_first_not_of(each[0]) == std::string_view::npos;
  return {zeros.builder().constant(packCodes(codesOf(numbers, lowest), bits, depth)),
          weights.scales.transpose({1, 0}),
          areEqual ? zeros.like(static_cast<uint8_t>(each[0])) : zeros.transpose({1, 0}), bits};
}

Value inWholeBlocks(const Value& x, const BlockWeights& weights) {
  const int64_t depth = weights.numbers.extent(1);
  Dims shape = x.dims();
  shape.pop_back();
  return x.reshape({shape.product(), depth})
      .pad(1, 0, roundUp(depth, weights.block) - depth, x.like(0));
}

}  // namespace

bool isPackableBlock(int64_t block) {
  return block >= 8 && std::has_single_bit(static_cast<uint64_t>(block));
}

Value multiplyByBlocks(const Value& x, const BlockWeights& weights, bool mayRound) {
  const auto [words, scales, zeros, bits] = packWeights(weights);
  Attrs attrs{{"bits", {bits}}};
  if (mayRound && bits == 4) attrs["rounded"] = {1};
  Dims shape = x.dims();
  shape.back() = words.dim(1);
  return inWholeBlocks(x, weights).op("block_matmul", {words, scales, zeros}, attrs).reshape(shape);
}

Value multiplyByExpertBlocks(const Value& x, const BlockWeights& weights, int64_t experts,
                             const Value& chosen) {
  const auto [words, scales, zeros, bits] = packWeights(weights);
  const auto byExpert = [&](const Value& all) {
    return all.rank() == 0 ? all : all.reshape({all.dim(0), experts, -1}).transpose({1, 0, 2});
  };
  return inWholeBlocks(x, weights)
      .op("block_matmul", {byExpert(words), byExpert(scales), byExpert(zeros), chosen},
          {{"bits", {bits}}});
}

Value gatherFromBlocks(const BlockWeights& weights, const Value& indices) {
  const auto [words, scales, zeros, bits] = packWeights(weights);
  return words.op("gather_blocks", {indices, scales, zeros}, {{"bits", {bits}}})
      .slice(-1, 0, weights.numbers.dim(1));
}

}  // namespace hone
