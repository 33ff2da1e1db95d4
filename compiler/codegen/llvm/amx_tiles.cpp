#include "compiler/codegen/llvm/amx_tiles.h"

#include <llvm/IR/Module.h>

#include "compiler/codegen/llvm/dot_product.h"

namespace hone {
namespace {

constexpr int64_t kTileSide = 16;
constexpr int64_t kWordBytes = 4;
constexpr int64_t kTilesPerSide = 2;

constexpr std::string_view kLoadTile = "x86.tileloadd64";

int64_t tileOfSums(int64_t row, int64_t panel) { return kTilesPerSide * row + panel; }
int64_t tileOfData(int64_t row) { return kTilesPerSide * kTilesPerSide + row; }
int64_t tileOfWeights(int64_t panel) { return tileOfData(kTilesPerSide) + panel; }

/// Of tile `number` along a side of `extent`.
int64_t partOfSide(int64_t extent, int64_t number) {
  return std::min(extent - number * kTileSide, kTileSide);
}

/// Takes the shape from the first row and the first column. `terms` are in the order of their sums.
TileStep stepAround(const Stmt& loop, const std::vector<MappedTerm>& terms) {
  const MappedTerm& first = terms[0];
  TileStep step{.loop = &loop, .kernel = first.kernel, .sums = first.sums, .data = first.data};
  step.weightsPerWord = first.weights.offset.stride(loop.var.id).value_or(0);
  for (const MappedTerm& term : terms) {
    if (term.data == first.data) {
      if (step.columns % kTileSide == 0) step.panels.push_back(term.weights);
      step.columns += term.lanes;
    }
    if (term.weights == first.weights && ++step.rows == 2) {
      step.sumsPerRow = term.sums.offset - first.sums.offset;
      step.dataPerRow = term.data.offset - first.data.offset;
    }
  }
  return step;
}

/// Whether the terms are exactly those of the step.
bool areTermsOf(const TileStep& step, const std::vector<MappedTerm>& terms) {
  const int word = step.loop->var.id;
  if (step.rows > kTilesPerSide * kTileSide || step.columns > kTilesPerSide * kTileSide ||
      count(step.panels) != ceilDiv(step.columns, kTileSide) || step.weightsPerWord == 0 ||
      step.data.offset.stride(word) != 1 || step.dataPerRow.uses(word) ||
      (step.rows > 1 && step.sumsPerRow.constant() < step.columns))
    return false;
  const auto behind = [](MappedTerm::Place place, const Index& distance) {
    place.offset = place.offset + distance;
    return place;
  };
  int64_t position = 0;
  for (const MappedTerm& term : terms) {
    const int64_t row = position / step.columns;
    const int64_t column = position % step.columns;
    if (term.sums != behind(step.sums, step.sumsPerRow * row + column) ||
        term.data != behind(step.data, step.dataPerRow * row) ||
        term.weights != behind(step.panels[column / kTileSide], column % kTileSide) ||
        term.weights.offset.stride(word) != step.weightsPerWord ||
        column % kTileSide + term.lanes > partOfSide(step.columns, column / kTileSide))
      return false;
    position += term.lanes;
  }
  return position == step.rows * step.columns;
}

/// As LDTILECFG reads it.
std::array<uint8_t, 64> configurationOf(const TileStep& step) {
  constexpr int kFirstWidth = 16;
  constexpr int kFirstHeight = 48;
  std::array<uint8_t, 64> bytes{1};  // The palette.
  const auto shape = [&](int64_t tile, int64_t rows, int64_t words) {
    bytes.at(kFirstWidth + 2 * tile) = static_cast<uint8_t>(words * kWordBytes);
    bytes.at(kFirstHeight + tile) = static_cast<uint8_t>(rows);
  };
  for (int64_t row = 0; row * kTileSide < step.rows; ++row) {
    for (int64_t panel = 0; panel < count(step.panels); ++panel) {
      shape(tileOfSums(row, panel), partOfSide(step.rows, row), partOfSide(step.columns, panel));
      shape(tileOfData(row), partOfSide(step.rows, row), step.loop->var.extent);
      shape(tileOfWeights(panel), step.loop->var.extent, partOfSide(step.columns, panel));
    }
  }
  return bytes;
}

}  // namespace

std::optional<TileStep> tileStepOf(const Stmt& nest, const Target& target) {
  if (nest.body.empty() || (nest.kind == Stmt::Kind::For && nest.loop != LoopKind::Serial))
    return std::nullopt;
  std::vector<MappedTerm> terms;
  for (const Stmt& stmt : nest.body) {
    if (stmt.kind == Stmt::Kind::Prefetch) continue;
    std::optional<MappedTerm> term = mappedTermOf(stmt, target);
    if (!term) return count(nest.body) == 1 ? tileStepOf(stmt, target) : std::nullopt;
    terms.push_back(std::move(*term));
  }
  if (terms.empty() || terms[0].kernel->emission != MicroKernel::Emission::InTiles ||
      nest.kind != Stmt::Kind::For || nest.limit || nest.var.extent > kTileSide)
    return std::nullopt;
  std::ranges::sort(terms, {}, [](const MappedTerm& term) { return term.sums.offset.constant(); });
  TileStep step = stepAround(nest, terms);
  return areTermsOf(step, terms) ? std::optional(std::move(step)) : std::nullopt;
}

void TileEmitter::configure(const TileStep& step) {
  llvm::Function& function = *ir_.GetInsertBlock()->getParent();
  if (loaded_ == nullptr) {
    IrBuilder entry(function.getEntryBlock().getTerminator());
    loaded_ = entry.CreateAlloca(entry.getPtrTy());
    entry.CreateStore(llvm::Constant::getNullValue(entry.getPtrTy()), loaded_);
  }
  const auto bytes = configurationOf(step);
  llvm::Value* wanted =
      values_.constantAddress(llvm::ConstantDataArray::get(ir_.getContext(), bytes));
  // Loading one takes as long as several products.
  onlyIf_(ir_.CreateICmpNE(ir_.CreateLoad(ir_.getPtrTy(), loaded_), wanted), [&] {
    callIntrinsic(ir_, "x86.ldtilecfg", ir_.getVoidTy(), {wanted});
    ir_.CreateStore(wanted, loaded_);
  });
}

void TileEmitter::move(std::string_view intrinsic, int64_t tile, const MappedTerm::Place& first,
                       const Index& stride) {
  callIntrinsic(ir_, intrinsic, ir_.getVoidTy(),
                {ir_.getInt8(tile), values_.address(first.buffer, first.offset),
                 values_.index(stride * kWordBytes)});
}

void TileEmitter::moveSums(std::string_view intrinsic, const TileStep& step) {
  for (int64_t row = 0; row * kTileSide < step.rows; ++row) {
    for (int64_t panel = 0; panel < count(step.panels); ++panel) {
      const Index offset = step.sums.offset + (step.sumsPerRow * row + panel) * kTileSide;
      move(intrinsic, tileOfSums(row, panel), {step.sums.buffer, offset}, step.sumsPerRow);
    }
  }
}

void TileEmitter::loadSums(const TileStep& step) {
  configure(step);
  moveSums(kLoadTile, step);
}

void TileEmitter::multiply(const TileStep& step) {
  const Bindings firstWord{{step.loop->var.id, 0}};
  for (int64_t row = 0; row * kTileSide < step.rows; ++row) {
    const Index data = step.data.offset.substitute(firstWord) + step.dataPerRow * (row * kTileSide);
    move(kLoadTile, tileOfData(row), {step.data.buffer, data}, step.dataPerRow);
    for (int64_t panel = 0; panel < count(step.panels); ++panel) {
      const auto& [buffer, offset] = step.panels[panel];
      if (row == 0)
        move(kLoadTile, tileOfWeights(panel), {buffer, offset.substitute(firstWord)},
             step.weightsPerWord);
      callIntrinsic(ir_, step.kernel->intrinsic, ir_.getVoidTy(),
                    {ir_.getInt8(tileOfSums(row, panel)), ir_.getInt8(tileOfData(row)),
                     ir_.getInt8(tileOfWeights(panel))});
    }
  }
}

void TileEmitter::storeSums(const TileStep& step) {
  moveSums("x86.tilestored64", step);
  values_.forgetLoadsOf(step.sums.buffer);
}

void TileEmitter::release() {
  if (loaded_ == nullptr) return;
  onlyIf_(ir_.CreateIsNotNull(ir_.CreateLoad(ir_.getPtrTy(), loaded_)),
          [&] { callIntrinsic(ir_, "x86.tilerelease", ir_.getVoidTy(), {}); });
}

}  // namespace hone
