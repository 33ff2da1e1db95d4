#include "compiler/schedule/prefetch.h"

#include <cmath>
#include <set>

#include "compiler/support/error.h"

namespace hone {
namespace {

constexpr int64_t kMostLines = 64;
/// About what memory delivers while it answers one request, with room to spare.
constexpr int64_t kLeadBytes = 16 << 10;

bool isDirect(const Indices& indices) {
  return std::ranges::all_of(indices, [](const Index& index) { return !index.isIndirect(); });
}

Index offsetAt(const Allocation& from, Indices indices, const Indices& point) {
  for (Index& index : indices) index = index.substitute(bindAxes(point));
  return from.offsetOf(std::move(indices));
}

/// About `index * share`, with no division left for run time.
Index scaled(const Index& index, double share) {
  const auto scale = [&](int64_t value) {
    return static_cast<int64_t>(std::ceil(static_cast<double>(value) * share));
  };
  Index result = scale(index.constant());
  for (Index::Term term : index.terms()) {
    term.scale = scale(term.scale);
    if (term.scale != 0) result = result + Index(term);
  }
  return result;
}

constexpr int64_t kWholeShare = 1 << 12;

/// About `kWholeShare / min(rows, most)`, and never less. A formula cannot divide by an extent, so
/// this is the greatest of some secants of that curve.
Dim shareOfRow(const Dim& rows, int64_t most) {
  Dim share = ceilDiv(kWholeShare, most);
  for (int64_t from = 1, to = 2; from < most; from = std::exchange(to, to + ceilDiv(to, 2)))
    share = maxOf(share, ceilDiv((from + to - rows) * kWholeShare, from * to));
  return share;
}

Stmt prefetchOf(const Allocation& from, Index offset) {
  return {.kind = Stmt::Kind::Prefetch, .buffer = from.buffer, .offset = std::move(offset)};
}

}  // namespace

Block prefetchNextPanel(Program& program, const Stage& stage, int operand, const Allocation& from,
                        const Region& pass, const Region& ranges, int64_t rows) {
  const std::vector<const ExprNode*> reads = loadsOf(stage.body);
  const auto found = std::ranges::find(reads, operand, &ExprNode::tensor);
  if (found == reads.end()) return {};
  const ExprNode& read = **found;
  require(isDirect(read.indices), "an indirect read cannot be prefetched");

  Index row;
  int64_t tileRows = 1;
  Dims allRows;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    if (std::ranges::any_of(read.indices, [&](const Index& index) { return index.uses(axis); }))
      continue;
    row = row * stage.extent(axis) + pass[axis].base;
    tileRows *= pass[axis].extent;
    if (stage.extent(axis) > 1) allRows.push_back(stage.dim(axis));
  }
  // A term of a product of blocks is a run, which takes several words.
  const int64_t perTerm =
      count(stage.reduction) == 1 && count(read.indices) == 2
          ? std::max<int64_t>(read.indices[0].stride(stage.rank()).value_or(1), 1)
          : 1;
  const auto depthOf = [&](const Region& region) {
    return perTerm * elementCount(extentsOf({region.begin() + stage.rank(), region.end()}));
  };
  // A tile that is wider than a panel reads several, and the next tile's follow those.
  const int64_t panels =
      stage.rank() > 0 ? ceilDiv(pass[stage.rank() - 1].extent, from.layout.block) : 1;
  const int64_t width = std::max<int64_t>(panels, 1) * from.layout.block;
  const Index start = offsetAt(from, read.indices, originOf(pass));
  const Index progress = offsetAt(from, read.indices, originOf(ranges)) - start;
  // Where one tile is all that reads a panel of words, the next panel is too near.
  const int64_t panel = perTerm * elementCount(stage.reduction) * width;
  const bool isStream = perTerm > 1 && rows <= tileRows;
  const Index next =
      start + (isStream ? roundUp(kLeadBytes / info(read.type).bytes, panel) : panel);
  const int64_t perLine = kCacheLineBytes / info(read.type).bytes;
  const auto shareOf = [&](double parts) {
    return std::min(parts * static_cast<double>(tileRows) / static_cast<double>(rows), 1.0);
  };
  const auto linesFor = [&](double share) {
    return std::min(ceilDiv(scaled(depthOf(ranges) * width, share).constant(), perLine),
                    kMostLines);
  };

  Block block;
  const Dim rowShare = count(allRows) == 1 && rows > tileRows ? shareOfRow(allRows[0], rows) : 0;
  if (rowShare.varies()) {
    // A run with fewer rows fetches faster, down to a quarter of them.
    const int64_t lines = linesFor(shareOf(4));
    const Var pace = program.varOf(rowShare);
    const Index done =
        row % rows * (depthOf(pass) * width) + progress * (width / from.layout.block * tileRows);
    for (int64_t line = 0; line < lines; ++line) {
      const Index further = line * depthOf(ranges) * width * tileRows / lines;
      block.push_back(prefetchOf(
          from, next + done.times(pace) / kWholeShare + further.times(pace) / kWholeShare));
    }
    return block;
  }
  const Index ahead = next + row % rows * ceilDiv(depthOf(pass) * width, rows) +
                      scaled(progress * (width / from.layout.block), shareOf(1));
  for (int64_t line = 0; line < linesFor(shareOf(1)); ++line)
    block.push_back(prefetchOf(from, ahead + line * perLine));
  return block;
}

Block prefetchLaterRows(Program& program, const Stage& stage, int operand, const Allocation& from,
                        const Region& ranges, int64_t rows) {
  const TensorType type = program[operand].type;
  require(type.rank() > 1, "an input needs rows to be prefetched");
  RegionFinder finder(program, operand, wholeRegion(type.dims()));
  finder.addReads(stage, ranges);
  Region region = finder.region();
  region[0].base = region[0].base + rows;
  // Beyond the end of a cache no page is present, which makes a prefetch slow.
  Stmt guarded{.kind = Stmt::Kind::If,
               .body = prefetchTile(from, type.dtype, axesOver(type.shape), region)};
  program.bound(guarded.bounds, region[0].base, type.dim(0));
  return guarded.body.empty() ? Block() : Block{std::move(guarded)};
}

Block prefetchTile(const Allocation& from, DType dtype, const Indices& indices,
                   const Region& ranges) {
  if (ranges.empty() || !isDirect(indices)) return {};
  const int64_t perLine = kCacheLineBytes / info(dtype).bytes;
  Shape lines = extentsOf(ranges);
  lines.back() = ceilDiv(lines.back(), perLine);
  if (elementCount(lines) > kMostLines) return {};
  std::set<Index> offsets;
  for (int64_t line = 0; line < elementCount(lines); ++line) {
    Indices point = unflatten(line, lines);
    // The end of a piece, since an unaligned tile shares its first line with the tile before.
    point.back() = std::min((point.back().constant() + 1) * perLine, ranges.back().extent) - 1;
    for (int axis = 0; axis < count(point); ++axis) point[axis] = point[axis] + ranges[axis].base;
    offsets.insert(offsetAt(from, indices, point));
  }
  Block block;
  for (const Index& offset : offsets) block.push_back(prefetchOf(from, offset));
  return block;
}

}  // namespace hone
