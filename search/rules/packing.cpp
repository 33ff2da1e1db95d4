#include "search/rules/packing.h"

#include "compiler/ops/precision.h"
#include "search/rules/reads.h"

namespace hone {
namespace {

/// By default, a computed operand is packed once this many tiles read each of its elements.
constexpr int64_t kTilesThatRepayPacking = 8;

bool usesReduction(const Stage& stage, const Index& index) {
  for (int axis = stage.rank(); axis < stage.axisCount(); ++axis) {
    if (index.uses(axis)) return true;
  }
  return false;
}

/// Blocks the last axis of `tensor` by the tile's width, so that one tile reads one stream.
void blockForTile(Draft& draft, int id, int tensor, const RegisterTile& tile) {
  for (const Read& read : readsOf(draft.program(), id)) {
    if (read.tensor != tensor) continue;
    int position = 0;
    while (position + 1 < count(read.indices) &&
           !usesReduction(draft.stage(id), read.indices[position]))
      ++position;
    const bool isShared = draft.sharesPanels && draft.program().constantStages()[tensor];
    draft.apply(
        steps::SetLayout{draft.nameOf(tensor),
                         {.block = isShared ? kSharedPanel : tile.width, .position = position}});
    return;
  }
}

/// Whether the stage rounds floats for a narrow product, or packs such values into words.
bool isRounded(const Draft& draft, int id) {
  const auto rounds = [&](int stage) { return isNarrowed(draft.stage(stage)); };
  return rounds(id) || std::ranges::any_of(draft.program().producersOf(id), rounds);
}

/// An operand needs no copy if nothing else reads it, and the vectors run along its last axis.
bool canBlockInPlace(const Draft& draft, int id, const std::vector<Read>& reads, int number,
                     int vectorAxis) {
  const Read& read = reads[number];
  const Index lanes(Var{vectorAxis, draft.stage(id).extent(vectorAxis)});
  const bool isOnlyRead =
      draft.program().consumersOf(read.tensor).size() == 1 && reads[0].tensor != reads[1].tensor;
  return isOnlyRead && read.indices.back() == lanes;
}

/// The words, their scales and their zero points each become one stream.
void blockPackedWeights(Draft& draft, int id, const RegisterTile& tile) {
  const Index lanes(Var{tile.vectorAxis, draft.stage(id).extent(tile.vectorAxis)});
  std::set<int> tensors;
  for (const Read& read : readsOf(draft.program(), id)) {
    const bool isOwn = draft.program().consumersOf(read.tensor).size() == 1;
    if (isOwn && draft.program().constantStages()[read.tensor] && count(read.indices) > 1 &&
        read.indices.back() == lanes)
      tensors.insert(read.tensor);
  }
  for (const int tensor : tensors) blockForTile(draft, id, tensor, tile);
}

/// The same for weights in blocks that other stages unpack for the product.
void blockUnpackedWeights(Draft& draft, int operand, const RegisterTile& tile) {
  const Program& program = draft.program();
  const std::vector<bool> constant = program.constantStages();
  std::set<int> tensors;
  for (const int id : program.ancestors(operand)) {
    if (constant[id] || !program[id].isComputed() || !uses(program[id].body, ScalarOp::ShiftRight))
      continue;
    const int last = program[id].rank() - 1;
    for (const Read& read : readsOf(program, id)) {
      if (constant[read.tensor] && count(read.indices) == 2 && read.indices[1].uses(last))
        tensors.insert(read.tensor);
    }
  }
  for (const int tensor : tensors)
    draft.apply(steps::SetLayout{draft.nameOf(tensor),
                                 {.block = draft.sharesPanels ? kSharedPanel : tile.width}});
}

/// Whether each row takes one of several matrices of weights.
bool readsExperts(const Stage& stage, const std::vector<Read>& reads) {
  return std::ranges::any_of(reads, [&](const Read& read) {
    return count(read.indices) == 3 && read.indices[0].isIndirect() &&
           usesReduction(stage, read.indices[1]);
  });
}

}  // namespace

void packOperands(Draft& draft, int id, const RegisterTile& tile) {
  const std::vector<Read> reads = readsOf(draft.program(), id);
  const std::vector<bool> constant = draft.program().constantStages();
  const Stage stage = draft.stage(id);
  if (unpacksWeights(stage) || readsExperts(stage, reads))
    return blockPackedWeights(draft, id, tile);
  if (reads.size() != 2) return;
  for (int number = 0; number < count(reads); ++number) {
    const Read& read = reads[number];
    if (read.conditional || !usesReduction(stage, read.offset)) continue;
    const auto copy = [&](int lastAxis) {
      return draft.apply(
          steps::CacheRead{.stage = stage.name, .read = number, .lastAxis = lastAxis});
    };
    const bool isVector = read.uses(tile.vectorAxis);
    if (isVector && constant[read.tensor]) {
      const bool inPlace = canBlockInPlace(draft, id, reads, number, tile.vectorAxis);
      blockForTile(draft, id, inPlace ? read.tensor : copy(tile.vectorAxis), tile);
      continue;
    }
    // A computed stage has just been written, in an order of our choice.
    if (draft.stage(read.tensor).isComputed()) {
      if (isVector && isRounded(draft, read.tensor) &&
          canBlockInPlace(draft, id, reads, number, tile.vectorAxis))
        blockForTile(draft, id, read.tensor, tile);
      if (isVector && isRounded(draft, read.tensor)) blockUnpackedWeights(draft, read.tensor, tile);
      continue;
    }

    const std::string what = fmt::format("pack{}", number);
    if (isVector) {
      const bool isSharedByRows = tile.rowAxis >= 0 && !read.uses(tile.rowAxis);
      if (!isSharedByRows) continue;
      const bool reusedOften = stage.extent(tile.rowAxis) >= kTilesThatRepayPacking * tile.rows;
      if (draft.flag(id, what, reusedOften || !read.suitsVectors(tile.vectorAxis)))
        blockForTile(draft, id, copy(tile.vectorAxis), tile);
    } else {
      // A padded copy keeps the rows of a tile out of each other's cache sets.
      const bool hasOneDepthAxis = elementCount(stage.reduction) == stage.reduction.back();
      if (!hasOneDepthAxis || !draft.flag(id, what, false)) continue;
      const int rows = copy(stage.axisCount() - 1);
      const int64_t perLine = kCacheLineBytes / info(stage.type.dtype).bytes;
      draft.apply(steps::SetLayout{draft.nameOf(rows), {.padding = perLine}});
    }
  }
}

void chooseCachePrefetch(Draft& draft, int id) {
  constexpr int64_t kFewestRows = 96;
  constexpr int64_t kMostReuse = 8;
  constexpr int64_t kRowsAhead = 64;
  if (!draft.varying || draft.target.isC() || !draft.stage(id).reduces()) return;
  const Stage& stage = draft.stage(id);
  const int64_t terms = stage.type.elements() * elementCount(stage.reduction);
  for (const Read& read : readsOf(draft.program(), id)) {
    const Stage& operand = draft.stage(read.tensor);
    // Attention takes a part of each row at a time, which the hardware does not follow.
    const bool isCache = operand.source == Stage::Source::Input && operand.rank() > 2 &&
                         !read.conditional && draft.varies(read.tensor, 0) &&
                         operand.extent(0) >= kFewestRows && !read.indices[0].uses(0);
    if (!isCache || terms > kMostReuse * operand.type.elements() ||
        !draft.flag(id, "prefetch_cache", true))
      continue;
    const int64_t rows =
        draft.choose(id, "rows_ahead", {kRowsAhead / 2, kRowsAhead, 2 * kRowsAhead}, kRowsAhead);
    draft.apply(steps::Prefetch{draft.nameOf(id), draft.nameOf(read.tensor), rows});
    return;
  }
}

void choosePrefetch(Draft& draft, int id, int64_t rows) {
  const Stage& stage = draft.stage(id);
  const bool isPacked = unpacksWeights(stage);
  // The pace of a prefetch is that of whole elements for each term.
  if (!boundsOf(stage).empty() || isInTiles(stage) || (isPacked && count(stage.reduction) > 1) ||
      readsExperts(stage, readsOf(draft.program(), id)))
    return;
  const std::vector<bool> constant = draft.program().constantStages();
  for (const int operand : draft.program().producersOf(id)) {
    const bool isInPanels = constant[operand] && draft.schedule.nests[operand].layout.block > 0;
    if (!isInPanels || draft.stage(operand).type.bytes() <= draft.target.l1Bytes) continue;
    if (isPacked && draft.stage(operand).type.dtype != DType::UInt32) continue;
    // A single row of floats does nothing but stream, which the hardware follows best by itself.
    if (draft.flag(id, "prefetch", rows > 1 || isPacked))
      draft.apply(steps::Prefetch{draft.nameOf(id), draft.nameOf(operand), rows});
  }
}

}  // namespace hone
