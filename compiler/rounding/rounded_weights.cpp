#include "compiler/rounding/rounded_weights.h"

#include <tbb/parallel_for.h>

#include "compiler/ops/block_codes.h"
#include "compiler/rounding/block_grid.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

/// Each takes its bytes off the front of `corrections`.
void correctMultiples(std::string_view& corrections, FloatMatrix& multiples) {
  for (int64_t i = 0; i < multiples.size(); ++i) {
    const float corrected = multiples(i) + static_cast<float>(static_cast<int8_t>(corrections[i]));
    require(corrected != 0 && std::abs(corrected) <= BlockGrid::kLargestMultiple,
            ErrorKind::Damaged, "the rounding of some weights is damaged");
    multiples(i) = corrected;
  }
  corrections.remove_prefix(multiples.size());
}

void correctCodes(std::string_view& corrections, FloatRow& codes) {
  using Digits = std::array<float, BlockGrid::kCorrectionsPerByte>;
  static const auto kDigits = [] {
    std::array<Digits, UINT8_MAX + 1> digits{};
    for (int byte = 0; byte < count(digits); ++byte) {
      for (int rest = byte; float& digit : digits.at(byte))
        digit = static_cast<float>(std::exchange(rest, rest / 3) % 3 - 1);
    }
    return digits;
  }();
  std::array<float, BlockGrid::kColumns> changes{};
  const int64_t bytes = ceilDiv(codes.size(), BlockGrid::kCorrectionsPerByte);
  for (int64_t i = 0; i < bytes; ++i) {
    std::ranges::copy(kDigits.at(static_cast<uint8_t>(corrections[i])),
                      changes.begin() + i * BlockGrid::kCorrectionsPerByte);
  }
  codes += FloatRow::Map(changes.data(), codes.size());
  corrections.remove_prefix(bytes);
}

template <class T>
auto columnsIn(const Tensor& tensor, int64_t row, int64_t first, int64_t columns) {
  return Eigen::Array<T, 1, Eigen::Dynamic>::Map(
      tensor.data<T>() + row * tensor.type().shape.back() + first, columns);
}

}  // namespace

RoundedWeights roundWeights(const Tensor& weights, int64_t bits, std::string_view corrections) {
  const int64_t depth = weights.type().shape[0];
  const int64_t columns = weights.type().shape[1];
  const bool isCorrected = !corrections.empty();
  require(!isCorrected || std::ssize(corrections) == BlockGrid::correctionBytes(depth, columns),
          ErrorKind::Damaged, "the rounding of some weights is damaged");
  const Tensor codes({DType::UInt8, {depth, columns}});
  RoundedWeights rounded{.blockScales = Tensor({DType::Int8, {depth / kRoundedBlock, columns}}),
                         .columnScales = Tensor({DType::Float32, {columns}})};
  tbb::parallel_for(int64_t{0}, columns, BlockGrid::kColumns, [&](int64_t first) {
    BlockGrid grid(weights, first, bits);
    std::string_view own =
        corrections.substr(isCorrected ? BlockGrid::correctionBytes(depth, first) : 0);
    if (isCorrected) correctMultiples(own, grid.multiples);
    columnsIn<float>(rounded.columnScales, 0, first, grid.columns()) = grid.columnScales;
    FloatRow row;
    for (int64_t block = 0; block < grid.multiples.rows(); ++block) {
      columnsIn<int8_t>(rounded.blockScales, block, first, grid.columns()) =
          grid.multiples.row(block).cast<int8_t>();
      const FloatRow inverses = 1 / grid.stepsOf(block);
      for (int64_t term = block * kRoundedBlock; term < (block + 1) * kRoundedBlock; ++term) {
        row = grid.nearest(grid.weights.row(term).array() * inverses);
        if (isCorrected) correctCodes(own, row);
        row = grid.nearest(row) + grid.half();
        columnsIn<uint8_t>(codes, term, first, grid.columns()) = row.cast<uint8_t>();
      }
    }
  });
  rounded.words = packCodes(codes, bits, depth).pageable();
  return rounded;
}

}  // namespace hone
