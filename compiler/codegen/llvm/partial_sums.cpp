#include "compiler/codegen/llvm/partial_sums.h"

#include <llvm/Analysis/VectorUtils.h>

#include "compiler/codegen/llvm/dot_product.h"

namespace hone {
namespace {

using llvm::Value;

std::optional<MappedTerm> partialTermOf(const Stmt& stmt, const Target& target) {
  std::optional<MappedTerm> term = mappedTermOf(stmt, target);
  if (term && term->kernel->emission == MicroKernel::Emission::InTiles) term.reset();
  return term;
}

/// Follows statements for as long as partial sums can span them.
class Span {
 public:
  explicit Span(const Target& target) : target_(target) {}

  /// Whether it only adds to sums, and no more often than their type allows.
  bool extend(const Stmt& stmt, int64_t trips) {
    if (const std::optional<MappedTerm> term = partialTermOf(stmt, target_)) {
      const int64_t words = words_[term->sums.offset] += trips;
      return term->kernel->emission != MicroKernel::Emission::InHalves ||
             words <= term->kernel->words;
    }
    if (stmt.kind == Stmt::Kind::Store)
      return stmt.combine == ScalarOp::Add && stmt.value->microKernel != nullptr;
    if (stmt.kind == Stmt::Kind::For) trips = std::min(trips * stmt.var.extent, int64_t{INT32_MAX});
    return std::ranges::all_of(stmt.body, [&](const Stmt& inner) { return extend(inner, trips); });
  }

  bool hasTerms() const { return !words_.empty(); }

 private:
  const Target& target_;
  std::map<Index, int64_t> words_;
};

}  // namespace

int PartialSums::reach(std::span<const Stmt> block, const Target& target) {
  Span span(target);
  int statements = 0;
  while (statements < count(block) && span.extend(block[statements], 1) && span.hasTerms())
    ++statements;
  return statements;
}

PartialSums::PartialSums(const Target& target, ValueEmitter& values, IrBuilder& builder)
    : target_(target), values_(values), ir_(builder) {
  auto* inside = llvm::BasicBlock::Create(ir_.getContext(), "", ir_.GetInsertBlock()->getParent());
  start_ = ir_.CreateBr(inside);
  ir_.SetInsertPoint(inside);
}

PartialSums::Rows& PartialSums::rowsOf(const MappedTerm& upper, const MappedTerm& lower) {
  const MicroKernel& kernel = *upper.kernel;
  Rows& rows =
      rows_
          .try_emplace({upper.sums.buffer, upper.sums.offset, lower.sums.offset, upper.lanes},
                       Rows{upper, lower})
          .first->second;
  llvm::Type* sum = kernel.dot == ScalarOp::DotHalves    ? ir_.getHalfTy()
                    : kernel.dot == ScalarOp::DotBfloats ? ir_.getFloatTy()
                                                         : ir_.getInt32Ty();
  auto* piece = llvm::FixedVectorType::get(sum, 2 * kernel.columns);
  while (count(rows.pieces) * int64_t{kernel.columns} < upper.lanes) {
    IrBuilder entry(start_->getFunction()->getEntryBlock().getTerminator());
    rows.pieces.push_back(entry.CreateAlloca(piece));
    IrBuilder(start_).CreateStore(llvm::Constant::getNullValue(piece), rows.pieces.back());
  }
  return rows;
}

Value* PartialSums::wordsAt(const MappedTerm::Place& place, DType word, int64_t first,
                            int64_t words) {
  return ir_.CreateAlignedLoad(llvm::FixedVectorType::get(llvmType(ir_, word), words),
                               values_.address(place.buffer, place.offset + first),
                               llvm::Align(info(word).bytes));
}

void PartialSums::multiply(const MappedTerm& upper, const MappedTerm& lower) {
  const MicroKernel& kernel = *upper.kernel;
  const auto wordOf = [&](const MappedTerm& row) {
    return ir_.CreateExtractElement(wordsAt(row.data, kernel.word, 0, 1), uint64_t{0});
  };
  Value* data = ir_.CreateVectorSplat(kernel.columns, wordOf(upper));
  if (kernel.rows > 1) data = ir_.CreateInsertElement(data, wordOf(lower), 1);
  data = asParts(ir_, kernel.dot, data);
  int64_t first = 0;
  for (llvm::AllocaInst* piece : rowsOf(upper, lower).pieces) {
    const int64_t columns = std::min<int64_t>(kernel.columns, upper.lanes - first);
    // Spare columns repeat the first, since an undefined one could spoil the whole result.
    llvm::SmallVector<int> mask(kernel.columns, 0);
    for (int column = 0; column < columns; ++column) mask[column] = column;
    Value* weights =
        asParts(ir_, kernel.dot,
                ir_.CreateShuffleVector(wordsAt(upper.weights, kernel.word, first, columns), mask));
    Value* sums = ir_.CreateLoad(piece->getAllocatedType(), piece);
    const std::array operands = kernel.emission == MicroKernel::Emission::InHalves
                                    ? std::array{data, weights, sums}
                                    : std::array{sums, data, weights};
    ir_.CreateStore(callIntrinsic(ir_, kernel.intrinsic, sums->getType(), operands), piece);
    first += columns;
  }
}

int PartialSums::addTerms(std::span<const Stmt> block) {
  std::vector<MappedTerm> terms;
  for (const Stmt& stmt : block) {
    std::optional<MappedTerm> term = partialTermOf(stmt, target_);
    if (!term) break;
    terms.push_back(std::move(*term));
  }
  const int taken = count(terms);
  // The rows that share their weights go together, so that those need few registers.
  for (auto upper = terms.begin(); upper != terms.end();) {
    const auto sharesWeights = [&](const MappedTerm& other) {
      return upper->kernel->rows > 1 && other.weights == upper->weights &&
             other.lanes == upper->lanes;
    };
    const auto end = std::stable_partition(upper + 1, terms.end(), sharesWeights);
    while (upper != end) {
      const auto lower = upper + 1 != end && upper[1].sums != upper->sums ? upper + 1 : upper;
      multiply(*upper, *lower);
      upper = lower + 1;
    }
  }
  return taken;
}

void PartialSums::addToResults() {
  for (const auto& [key, rows] : rows_) {
    Vectors pieces;
    for (llvm::AllocaInst* piece : rows.pieces)
      pieces.push_back(ir_.CreateLoad(piece->getAllocatedType(), piece));
    Value* all = pieces.size() == 1 ? pieces[0] : llvm::concatenateVectors(ir_, pieces);
    const bool inSquares = rows.upper.kernel->rows > 1;
    // One row of each square, or one half of each sum.
    const auto side = [&](int which) {
      llvm::SmallVector<int> mask;
      for (int lane = 0; lane < rows.upper.lanes; ++lane)
        mask.push_back(inSquares ? lane / 2 * 4 + 2 * which + lane % 2 : 2 * lane + which);
      return ir_.CreateShuffleVector(all, mask);
    };
    Value* upper = side(0);
    if (!inSquares) {
      upper = ir_.CreateFPExt(ir_.CreateFAdd(upper, side(1)),
                              upper->getType()->getWithNewType(ir_.getFloatTy()));
    }
    values_.addTo(rows.upper.sums.buffer, rows.upper.sums.offset, upper);
    if (rows.lower.sums != rows.upper.sums)
      values_.addTo(rows.lower.sums.buffer, rows.lower.sums.offset, side(1));
  }
}

}  // namespace hone
