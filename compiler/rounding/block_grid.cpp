#include "compiler/rounding/block_grid.h"

namespace hone {

BlockGrid::BlockGrid(const Tensor& all, int64_t first, int64_t bits)
    : half_(static_cast<float>(1 << (bits - 1))) {
  // The largest block of a column leaves room for a wider step.
  constexpr float kUsualMultiple = 112;
  constexpr float kLeastUnit = 1e-30F;
  const int64_t stride = all.type().shape[1];
  weights.resize(all.type().shape[0], std::min(kColumns, stride - first));
  withStorageType(all.type().dtype, [&]<class T>(T) {
    for (int64_t term = 0; term < depth(); ++term) {
      const T* row = all.data<T>() + term * stride + first;
      std::transform(row, row + columns(), weights.row(term).data(),
                     [](T weight) { return static_cast<float>(static_cast<double>(weight)); });
    }
  });
  FloatRow faults = FloatRow::Zero(columns());
  for (const auto& row : weights.rowwise()) faults += row.array() * 0;
  if (faults.hasNaN()) weights = weights.array().isFinite().select(weights, 0);

  multiples.resize(depth() / kRoundedBlock, columns());
  for (int64_t block = 0; block < multiples.rows(); ++block) {
    FloatRow lowest = FloatRow::Zero(columns());
    FloatRow highest = lowest;
    for (const auto& row : weights.middleRows(block * kRoundedBlock, kRoundedBlock).rowwise()) {
      lowest = lowest.min(row.array());
      highest = highest.max(row.array());
    }
    multiples.row(block) = (highest > -lowest).select(-highest, -lowest) / half_;
  }
  units = (multiples.array().abs().colwise().maxCoeff() / kUsualMultiple).max(kLeastUnit);
  for (auto row : multiples.rowwise()) {
    const FloatRow sizes = (row.array().abs() / units).ceil().max(1);
    row = (row.array() < 0).select(-sizes, sizes);
  }
  columnScales = units + faults;
}

int64_t BlockGrid::correctionBytes(int64_t depth, int64_t columns) {
  return depth / kRoundedBlock * columns + depth * ceilDiv(columns, kCorrectionsPerByte);
}

}  // namespace hone
