#include "compiler/rounding/error_feedback.h"

#include <tbb/parallel_for.h>

#include <Eigen/Cholesky>
#include <numeric>

#include "compiler/rounding/block_grid.h"

namespace hone {
namespace {

using Group = ErrorFeedback::Group;

/// Memory grows with the square of a group, and time with its cube.
constexpr int64_t kLargestGroup = 2048;

/// Chance makes unrelated terms seem related, the more the fewer rows there are. So each mean
/// square is raised by a share of itself, by one for each term per row, and by a share of their
/// median.
constexpr float kDamping = 0.02F;
constexpr float kDampingPerTermPerRow = 0.1F;
constexpr float kDampingOfMedian = 0.05F;

auto matrixOf(auto& group) {
  return FloatMatrix::Map(group.matrix.data(), group.terms, group.terms);
}

/// Of the steps around the default, each block takes the one whose errors weigh least.
void chooseMultiples(BlockGrid& grid, const std::vector<float>& meanSquares) {
  constexpr std::array<float, 8> kChanges{0, -1, 1, -2, 2, -3, 3, -4};
  constexpr float kCodesPerChange = 0.4F;
  for (int64_t block = 0; block < grid.multiples.rows(); ++block) {
    const FloatRow signs = grid.multiples.row(block).array().sign();
    const FloatRow sizes = grid.multiples.row(block).array().abs();
    const FloatRow stride = (sizes * (kCodesPerChange / grid.half())).round().max(1);
    FloatRow least = FloatRow::Constant(grid.columns(), HUGE_VALF);
    for (const float change : kChanges) {
      const FloatRow multiples =
          signs * (sizes + change * stride).max(1).min(BlockGrid::kLargestMultiple);
      const FloatRow inverses = 1 / (multiples * grid.units);
      FloatRow loss = FloatRow::Zero(grid.columns());
      for (int64_t term = block * kRoundedBlock; term < (block + 1) * kRoundedBlock; ++term) {
        const auto scaled = grid.weights.row(term).array() * inverses;
        loss += meanSquares[term] * (grid.nearest(scaled) - scaled).square();
      }
      loss *= multiples.square();
      grid.multiples.row(block) =
          (loss < least).select(multiples, grid.multiples.row(block).array());
      least = least.min(loss);
    }
  }
}

/// Writes how the code of each of the group's weights differs from the nearest.
void feedBack(const BlockGrid& grid, const Group& group, FloatMatrix& changes) {
  // The errors of earlier batches reach a whole batch in one product.
  constexpr int64_t kBatch = 32;
  const auto shares = matrixOf(group);
  FloatMatrix steps = grid.multiples;
  for (int64_t block = 0; block < steps.rows(); ++block) steps.row(block) = grid.stepsOf(block);
  const FloatMatrix inverses = 1 / steps.array();
  FloatMatrix errors(group.terms, grid.columns());
  FloatRow nearest;
  FloatRow codes;
  for (int64_t end = group.terms; end > 0; end -= kBatch) {
    const int64_t begin = end - kBatch;
    const int64_t done = group.terms - end;
    FloatMatrix owed = shares.block(begin, end, kBatch, done) * errors.bottomRows(done);
    for (int64_t i = end - 1; i >= begin; --i) {
      const int64_t term = group.first + group.order[i];
      const auto weights = grid.weights.row(term).array();
      const auto inverse = inverses.row(term / kRoundedBlock).array();
      nearest = grid.nearest(weights * inverse);
      codes = grid.nearest((weights - owed.row(i - begin).array()) * inverse)
                  .max(nearest - 1)
                  .min(nearest + 1);
      changes.row(term) = codes - nearest;
      errors.row(i) = codes * steps.row(term / kRoundedBlock).array() - weights;
      for (int64_t next = begin; next < i; ++next)
        owed.row(next - begin) += shares(next, i) * errors.row(i);
    }
  }
}

void writeChanges(const FloatMatrix& ofMultiples, const FloatMatrix& ofCodes, char* to) {
  for (int64_t i = 0; i < ofMultiples.size(); ++i)
    *to++ = static_cast<char>(static_cast<int8_t>(ofMultiples(i)));
  for (const auto& row : ofCodes.rowwise()) {
    for (int64_t first = 0; first < row.size(); first += BlockGrid::kCorrectionsPerByte) {
      int byte = 0;
      for (int64_t i = std::min(first + BlockGrid::kCorrectionsPerByte, row.size()); i > first; --i)
        byte = 3 * byte + static_cast<int>(row(i - 1)) + 1;
      *to++ = static_cast<char>(byte);
    }
  }
}

}  // namespace

ErrorFeedback::ErrorFeedback(int64_t depth) : meanSquares_(depth, 1) {
  const int64_t size = roundUp(ceilDiv(depth, ceilDiv(depth, kLargestGroup)), kRoundedBlock);
  for (int64_t first = 0; first < depth; first += size) {
    const int64_t terms = std::min(size, depth - first);
    groups_.push_back({first, terms, std::vector<float>(terms * terms)});
  }
}

void ErrorFeedback::observe(std::span<const float> rows) {
  const int64_t depth = std::ssize(meanSquares_);
  FloatMatrix finite = FloatMatrix::Map(rows.data(), std::ssize(rows) / depth, depth);
  for (auto row : finite.rowwise()) {
    const bool counts = std::isnormal(row.squaredNorm());
    rows_ += counts ? 1 : 0;
    if (!counts) row.setZero();
  }
  for (Group& group : groups_) {
    matrixOf(group).selfadjointView<Eigen::Lower>().rankUpdate(
        finite.middleCols(group.first, group.terms).transpose());
  }
}

void ErrorFeedback::factorize() {
  for (Group& group : groups_) {
    auto moments = matrixOf(group);
    const auto terms = static_cast<float>(group.terms);
    const auto rows = static_cast<float>(std::max<int64_t>(rows_, 1));
    const auto squares = moments.diagonal();
    const auto typical = static_cast<float>(median({squares.begin(), squares.end()}));
    moments.diagonal() = squares.array() * (1 + kDamping + kDampingPerTermPerRow * terms / rows) +
                         kDampingOfMedian * std::max(typical, 1e-6F * squares.maxCoeff());
    group.order.resize(group.terms);
    std::iota(group.order.begin(), group.order.end(), 0);
    std::ranges::stable_sort(group.order, {}, [&](int64_t term) { return squares[term]; });
    const FloatMatrix whole = moments.selfadjointView<Eigen::Lower>();
    const Eigen::LLT<FloatMatrix> factors(whole(group.order, group.order));
    FloatMatrix shares = factors.matrixU();
    for (int64_t i = 0; i < group.terms; ++i) shares.row(i) /= float{shares(i, i)};
    // Rows of zeros, or sums beyond the range of a float, show nothing.
    if (factors.info() != Eigen::Success || !shares.allFinite() || !squares.allFinite()) {
      moments.setIdentity();
      continue;
    }
    Eigen::VectorXf::Map(&meanSquares_[group.first], group.terms) = squares / squares.maxCoeff();
    moments = shares;
  }
}

std::string ErrorFeedback::correctionsFor(const Tensor& weights, int64_t bits) const {
  const int64_t depth = weights.type().shape[0];
  const int64_t columns = weights.type().shape[1];
  std::string corrections(BlockGrid::correctionBytes(depth, columns), '\0');
  tbb::parallel_for(int64_t{0}, columns, BlockGrid::kColumns, [&](int64_t first) {
    BlockGrid grid(weights, first, bits);
    const FloatMatrix usual = grid.multiples;
    chooseMultiples(grid, meanSquares_);
    FloatMatrix changes(depth, grid.columns());
    for (const Group& group : groups_) feedBack(grid, group, changes);
    writeChanges(grid.multiples - usual, changes,
                 &corrections[BlockGrid::correctionBytes(depth, first)]);
  });
  return corrections;
}

}  // namespace hone
