#include "compiler/ops/block_weights.h"

#include <bit>

namespace hone {
namespace {

/// The same weights with numbers from 0 on, in words, and with whole blocks.
struct PackedWeights {
  Value words;
  Value zeros;
  int64_t bits = 4;
};

int64_t shiftInWord(int64_t place, int64_t bits) { return place % 4 * 8 + place / 4 * bits; }

/// Over the elements of an int8 or uint8 tensor.
template <class Action>
void forEachByte(const Tensor& bytes, const Action& action) {
  const bool isSigned = bytes.type().dtype == DType::Int8;
  const uint8_t* data = bytes.data<uint8_t>();
  for (int64_t i = 0, elements = bytes.type().elements(); i < elements; ++i)
    action(i, isSigned ? int{static_cast<int8_t>(data[i])} : int{data[i]});
}

PackedWeights packWeights(const BlockWeights& weights) {
  const Tensor numbers = weights.numbers.tensor();
  int lowest = 0;
  int highest = 0;
  for (const Tensor& bytes : {numbers, weights.zeros.tensor()}) {
    forEachByte(bytes, [&](int64_t, int number) {
      lowest = std::min(lowest, number);
      highest = std::max(highest, number);
    });
  }
  const int64_t bits = highest - lowest < 16 ? 4 : 8;
  const int64_t perWord = 32 / bits;
  const int64_t depth = numbers.type().shape[1];
  const int64_t wordsPerLine = roundUp(depth, weights.block) / perWord;
  const Tensor words({DType::UInt32, {numbers.type().shape[0], wordsPerLine}});
  uint32_t* line = words.data<uint32_t>();
  const int wordShift = std::countr_zero(static_cast<uint64_t>(perWord));
  int64_t term = 0;
  forEachByte(numbers, [&](int64_t, int number) {
    line[term >> wordShift] |= static_cast<uint32_t>(number - lowest)
                               << shiftInWord(term & (perWord - 1), bits);
    if (++term < depth) return;
    term = 0;
    line += wordsPerLine;
  });
  const Value zeros = (weights.zeros.cast(DType::Int32) - lowest).cast(DType::UInt8);
  const std::string_view each = zeros.tensor().bytes();
  const bool areEqual = each.find_first_not_of(each[0]) == std::string_view::npos;
  Builder& builder = zeros.builder();
  return {builder.constant(words), areEqual ? zeros.like(static_cast<uint8_t>(each[0])) : zeros,
          bits};
}

}  // namespace

bool isPackableBlock(int64_t block) {
  return block >= 8 && std::has_single_bit(static_cast<uint64_t>(block));
}

Value multiplyByBlocks(const Value& x, const BlockWeights& weights, bool mayRound) {
  const auto [words, zeros, bits] = packWeights(weights);
  const int64_t depth = weights.numbers.extent(1);
  Dims shape = x.dims();
  shape.pop_back();
  const Value rows = x.reshape({shape.product(), depth})
                         .pad(1, 0, roundUp(depth, weights.block) - depth, x.like(0));
  const auto byColumn = [](const Value& lines) {
    return lines.rank() == 0 ? lines : lines.transpose({1, 0});
  };
  Attrs attrs{{"bits", {bits}}};
  if (mayRound && bits == 4) attrs["rounded"] = {1};
  shape.push_back(words.dim(0));
  return rows
      .op("block_matmul", {byColumn(words), byColumn(weights.scales), byColumn(zeros)}, attrs)
      .reshape(shape);
}

Value gatherFromBlocks(const BlockWeights& weights, const Value& indices) {
  const auto [words, zeros, bits] = packWeights(weights);
  Shape shifts = axisRange(0, 32 / bits);
  for (int64_t& place : shifts) place = shiftInWord(place, bits);
  Dims shape = indices.dims();
  shape.push_back(words.extent(1) * count(shifts));
  const Value shifted = binary("shift_right", words.gather(0, indices).unsqueeze(-1),
                               indices.builder().integers(shifts, DType::UInt32));
  const Value numbers = binary("and", shifted, (1 << bits) - 1).cast(DType::UInt8).reshape(shape);
  const auto spread = [&](const Value& lines) {
    return lines.rank() == 0 ? lines : lines.gather(0, indices).stretch(-1, weights.block);
  };
  return numbers.op("dequantize", {spread(weights.scales), spread(zeros)})
      .slice(-1, 0, weights.numbers.dim(1));
}

}  // namespace hone
