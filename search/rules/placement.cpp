// Loops for stages outside a register tile, and where producers are computed.

#include "compiler/ops/precision.h"
#include "compiler/schedule/open_tails.h"
#include "search/rules/blocks.h"
#include "search/rules/location.h"
#include "search/rules/packing.h"
#include "search/rules/reads.h"
#include "search/rules/rules.h"
#include "search/rules/transposing.h"

namespace hone {
namespace {

constexpr int kMostPeeledLoops = 2;
constexpr int64_t kLongestUnrolledKey = 16;

/// The vectors that one iteration takes by default. A reduction needs more, to hide the latency of
/// its additions.
constexpr int64_t kElementwiseVectors = 2;
constexpr int64_t kReductionVectors = 4;

int64_t preferredVectors(const Draft& draft, const Stage& stage, int axis) {
  if (!stage.reduces()) return looksUpAlong(stage.body, axis) ? 1 : kElementwiseVectors;
  // LLVM carries a vector through a loop lane by lane unless its width is a power of two.
  constexpr int64_t kSlowTail = 3;
  const bool isTailSlow = stage.extent(axis) / draft.target.lanes % kReductionVectors == kSlowTail;
  return isTailSlow && isNarrowed(draft.program()) ? kReductionVectors / 2 : kReductionVectors;
}

bool holdsPartialResults(const Draft& draft, int id) {
  return std::ranges::any_of(draft.program().consumersOf(id),
                             [&](int reader) { return draft.laneReductions.contains(reader); });
}

/// The elements along `axis` that one iteration computes.
int64_t chooseVectorWidth(Draft& draft, int id, int axis) {
  const Stage& stage = draft.stage(id);
  if (holdsPartialResults(draft, id)) return stage.extent(axis);
  const int64_t lanes = draft.target.lanes;
  const bool isBlocked = draft.schedule.nests[id].layout.block > 0;
  if (isBlocked || stage.extent(axis) < 2 * lanes) return lanes;
  return lanes * draft.choose(id, "vectors", {1, 2, 4}, preferredVectors(draft, stage, axis));
}

/// Whether a stage reads one tensor in several rows of the same column, as a stencil does.
bool rereadsRows(const Stage& stage, int rowAxis) {
  if (stage.reduces() || rowAxis < 0 || stage.extent(rowAxis) == 1) return false;
  std::set<std::pair<int, Indices>> reads;
  for (const ExprNode* read : loadsOf(stage.body)) reads.emplace(read->tensor, read->indices);
  const Index nextRow = Index(Var{rowAxis, stage.extent(rowAxis)}) + 1;
  return std::ranges::any_of(reads, [&](const auto& read) {
    Indices below = read.second;
    for (Index& index : below) index = index.substitute({{rowAxis, nextRow}});
    return below != read.second && reads.contains({read.first, below});
  });
}

/// Of the scores of a decoder's step, or of their partial sums: the axis of the query heads that
/// share a key. Else -1.
int sharingHeadsOf(const Draft& draft, int id) {
  constexpr int64_t kMostHeads = 8;
  const Stage& stage = draft.stage(id);
  if (!holdsPartialResults(draft, id)) {
    for (const int producer : draft.program().producersOf(id)) {
      const bool leadsThere = draft.laneReductions.contains(id) ||
                              (draft.laneReductions.contains(producer) &&
                               readsElementForElement(draft.program(), id, producer));
      if (leadsThere) return sharingHeadsOf(draft, producer);
    }
    return -1;
  }
  // The last axes are the one query, the keys and the lanes.
  const int heads = stage.rank() - 4;
  const auto isSharedKey = [&](const Read& read) {
    return read.uses(heads + 2) && !read.uses(heads);
  };
  const bool shares = heads >= 0 && stage.extent(heads) > 1 && stage.extent(heads) <= kMostHeads &&
                      !draft.varies(id, heads) && stage.extent(heads + 1) == 1 &&
                      std::ranges::any_of(readsOf(draft.program(), id), isSharedKey);
  return shares ? heads : -1;
}

/// Loops that walk a stage in memory order with a vector innermost.
std::vector<Loop> vectorLoops(Draft& draft, int id) {
  if (const int axis = readingAxisOf(draft, id); axis >= 0 && draft.flag(id, "transposes", true))
    return transposingLoops(draft, id, axis);
  const Stage& stage = draft.stage(id);
  const Layout& layout = draft.schedule.nests[id].layout;
  const bool acrossLanes = draft.laneReductions.contains(id);
  const int vectorAxis = acrossLanes ? stage.rank() : vectorAxisOf(stage);
  std::vector<Loop> loops;
  int peeled = 0;
  const auto add = [&](int axis, int64_t step) {
    const bool peels = isGuardedAlong(stage, axis) && peeled++ < kMostPeeledLoops;
    loops.push_back({axis, step, peels ? LoopKind::Peeled : LoopKind::Serial});
  };
  // Built from the inside out, since peeling pays most in the innermost loops.
  if (vectorAxis >= 0) loops.push_back({vectorAxis, 1, LoopKind::Vector});
  // One load of a key serves all its heads.
  const int heads = sharingHeadsOf(draft, id);
  if (heads >= 0) loops.push_back({heads, 1, LoopKind::Unrolled});
  for (int axis = stage.axisCount() - 1; axis >= stage.rank() && !acrossLanes; --axis) {
    add(axis, 1);
    if (heads >= 0 && stage.extent(axis) <= kLongestUnrolledKey && !draft.varies(id, axis))
      loops.back().kind = LoopKind::Unrolled;
  }
  // Rows that are computed together share their loads.
  const int rowAxis = vectorAxis - 1;
  const int64_t rows = layout.block == 0 && rereadsRows(stage, rowAxis)
                           ? draft.choose(id, "rows_together", {1, 2, 3, 4, 6, 8}, 1)
                           : 1;
  if (rows > 1) loops.push_back({rowAxis, 1, LoopKind::Unrolled});
  if (vectorAxis >= 0 && !acrossLanes) add(vectorAxis, chooseVectorWidth(draft, id, vectorAxis));
  for (int axis = stage.rank() - 1; axis >= 0; --axis) {
    if (axis != vectorAxis && axis != heads) add(axis, axis == rowAxis ? rows : 1);
    if (layout.block > 0 && axis == layout.position)
      loops.push_back({stage.rank() - 1, layout.block});
  }
  std::ranges::reverse(loops);
  return loops;
}

/// Puts blocks for the threads around the loops of a root stage.
void arrangeAtRoot(Draft& draft, int id, bool blocksMatter) {
  const std::vector<Loop> inner = vectorLoops(draft, id);
  std::vector<int> axes;
  Shape units(draft.stage(id).axisCount(), 1);
  for (const Loop& loop : inner) {
    if (loop.axis >= draft.stage(id).rank() || contains(axes, loop.axis)) continue;
    axes.push_back(loop.axis);
    units[loop.axis] = loop.step;
  }
  std::erase_if(
      axes, [&](int axis) { return !blocksMatter || draft.stage(id).extent(axis) <= units[axis]; });
  std::vector<Loop> loops = spreadBlocks(draft, id, axes, units, wantedJobs(draft));
  std::erase_if(loops, [&](const Loop& loop) { return tripsOf(draft.stage(id), {loop}) == 1; });
  parallelize(draft, id, loops);
  loops.insert(loops.end(), inner.begin(), inner.end());
  draft.arrange(id, loops);
}

void fuseFreeAxes(Draft& draft, int id) {
  for (int axis = draft.stage(id).rank() - 2; axis >= 0; --axis) {
    if (draft.fusesFreely(id, axis)) draft.apply(steps::Fuse{draft.nameOf(id), axis});
  }
}

/// A softmax or a norm of a large input would otherwise wait for memory in one pass over each row,
/// and leave it idle in the others.
void chooseStreams(Draft& draft) {
  constexpr int64_t kFewestElementsAhead = 512;
  const Stage& output = draft.stage(draft.output());
  if (draft.target.isC() || output.type.bytes() < draft.target.l2Bytes) return;
  const auto isLikeOutput = [&](int id) { return draft.stage(id).type.shape == output.type.shape; };
  const auto isStream = [&](int id) {
    return draft.stage(id).source == Stage::Source::Input && isLikeOutput(id);
  };
  const std::vector<int> stages = draft.runningStages();
  const auto streams = [&](int id) {
    return std::ranges::any_of(draft.program().producersOf(id), isStream);
  };
  if (std::ranges::count_if(stages, streams) < 2) return;
  for (const int id : stages) {
    const Stage& stage = draft.stage(id);
    if (stage.reduces() || !isLikeOutput(id) || !streams(id)) continue;
    if (draft.flag(id, "prefetch_ahead", true))
      draft.apply(steps::PrefetchAhead{stage.name,
                                       std::max(stage.type.shape.back(), kFewestElementsAhead)});
  }
}

/// A head of attention begins by reading short pieces of many rows, with nothing to compute. Its
/// exponentials leave memory idle, and are slow enough that no prefetch is dropped.
void chooseBatchPrefetch(Draft& draft, const std::vector<int>& kept) {
  constexpr int64_t kMatricesInL2 = 4;
  const Shape& shape = draft.stage(draft.output()).type.shape;
  if (draft.target.isC() || draft.isNested() || count(shape) < 3 || shape.end()[-3] == 1) return;
  int64_t bytes = 0;
  for (const int id : draft.program().operands())
    bytes += draft.stage(id).source == Stage::Source::Input ? draft.stage(id).type.bytes() : 0;
  const std::vector<int> stages = draft.runningStages();
  const auto slow = std::ranges::find_if(stages.rbegin(), stages.rend(), [&](int id) {
    const Stage& stage = draft.stage(id);
    return !stage.reduces() && stage.rank() == count(shape) &&
           draft.schedule.nests[id].site.stage == draft.output() &&
           std::ranges::any_of(
               kept, [&](int one) { return draft.stage(one).type.shape == stage.type.shape; });
  });
  if (bytes <= draft.target.l2Bytes || slow == stages.rend()) return;
  const int64_t matrices = elementCount({shape.begin(), shape.end() - 2});
  if (draft.flag(*slow, "prefetch_batch", kMatricesInL2 * bytes <= matrices * draft.target.l2Bytes))
    draft.apply(steps::PrefetchBatch{draft.nameOf(*slow)});
}

void computeAt(Draft& draft, int id, const Site& site) {
  if (!site.isRoot()) draft.computeAt(id, site.stage, {site.axis, site.step});
}

}  // namespace

void tileOutput(Draft& draft) {
  const int output = draft.output();
  if (draft.arranged.contains(output)) return;
  const bool alone = draft.runningStages().size() == 1;
  if (alone) fuseFreeAxes(draft, output);
  // Blocks divide the work among threads, and give producers a place. A nested part is cut already.
  const bool needsBlocks = draft.target.cores > 1 || !alone || readingAxisOf(draft, output) >= 0;
  arrangeAtRoot(draft, output, needsBlocks && !draft.isNested());
}

void arrangeAt(Draft& draft, int id, Site site) {
  if (site.isRoot()) {
    arrangeAtRoot(draft, id, draft.target.cores > 1);
  } else {
    draft.arrange(id, vectorLoops(draft, id));
  }
  computeAt(draft, id, site);
  if (holdsPartialResults(draft, id)) chooseCachePrefetch(draft, id);
}

void placeProducers(Draft& draft) {
  computeAt(draft, draft.output(), draft.location().site);
  std::vector<int> stages = draft.runningStages();
  std::erase_if(stages, [&](int id) { return draft.arranged.contains(id); });
  std::vector<int> kept = draft.keptOperands();
  if (stages.empty() && kept.empty()) return;
  // A short row of an image would fill only part of each tile.
  for (const int id : stages) {
    const int axis = readingAxisOf(draft, id);
    const bool canFuse = axis > 0 && draft.schedule.nests[id].layout == Layout() &&
                         draft.stage(id).extent(axis - 1) > 1 && draft.fusesFreely(id, axis - 1);
    if (canFuse && draft.flag(id, "fuse", draft.stage(id).extent(axis) < 2 * draft.target.lanes))
      draft.apply(steps::Fuse{draft.nameOf(id), axis - 1});
  }
  Locator locator(draft);
  // A kept stage goes first if it reads one of this part, which must know where its readers are.
  const auto readsThisPart = [&](int id) {
    return std::ranges::any_of(draft.program().producersOf(id),
                               [&](int producer) { return contains(stages, producer); });
  };
  const auto last = std::ranges::stable_partition(kept, readsThisPart);
  const auto addPart = [&](int id) { draft.parts.push_back({id, locator.choose(id)}); };
  std::for_each(kept.begin(), last.begin(), addPart);
  for (const int id : stages) arrangeAt(draft, id, locator.choose(id).site);
  std::ranges::for_each(last, addPart);
  chooseStreams(draft);
  chooseBatchPrefetch(draft, kept);
}

}  // namespace hone
