#include "search/rules/location.h"

#include "compiler/schedule/regions.h"
#include "search/rules/blocks.h"

namespace hone {
namespace {

constexpr int kRoot = -1;

/// How many times over a stage may be computed: by default, and at all.
constexpr double kPreferredRecomputation = 1.3;
constexpr double kMostRecomputation = 4;

/// A piece of a kept stage leaves the rest of the second-level cache to its reader's operands.
constexpr double kKeptShareOfL2 = 0.5;

}  // namespace

Locator::Locator(Draft& draft) : draft_(draft) {
  if (const Site& site = draft.depthLoop; !site.isRoot()) {
    addLevels(site.stage, draft.schedule.nests[site.stage].positionOf(site.axis, site.step));
  } else {
    addLevels(draft.output(), count(draft.schedule.nests[draft.output()].loops) - 1);
  }
  measureLevels();
}

/// The loops around `host`, and its own up to position `last`.
void Locator::addLevels(int host, int last) {
  const StageSchedule& nest = draft_.schedule.nests[host];
  if (const Site& site = nest.site; !site.isRoot())
    addLevels(site.stage, draft_.schedule.nests[site.stage].positionOf(site.axis, site.step));
  for (int position = 0; position <= last; ++position) {
    const Loop& loop = nest.loops[position];
    if (loop.kind == LoopKind::Unrolled || loop.kind == LoopKind::Vector) break;
    const bool beforeParallel =
        position + 1 < count(nest.loops) && nest.loops[position + 1].kind == LoopKind::Parallel;
    levels_.push_back({host, loop, !beforeParallel});
  }
}

void Locator::measureLevels() {
  const Program& program = draft_.program();
  const std::vector<int> stages = runningStagesOf(program);
  std::map<int, Region> regions;
  std::map<int, Region> terms;
  std::map<int, std::vector<int>> readers;
  for (const int id : stages) {
    regions[id] = wholeRegion(program[id].type.shape);
    terms[id] = wholeRegion(program[id].reduction);
    for (const int producer : program.producersOf(id)) readers[producer].push_back(id);
  }
  double trips = 1;
  int nextVar = kFirstLoopVar;
  for (Level& level : levels_) {
    const int term = level.loop.axis - program[level.host].rank();
    Range& range = term < 0 ? regions[level.host][level.loop.axis] : terms[level.host][term];
    const int64_t extent = std::clamp<int64_t>(range.extent, 1, level.loop.step);
    if (extent == range.extent && level.loop.kind != LoopKind::Parallel) level.canHost = false;
    level.trips = trips *= static_cast<double>(ceilDiv(range.extent, extent));
    range = {range.base + Index(Var{nextVar++, range.extent / extent}) * level.loop.step, extent};
    for (auto id = std::ranges::find(stages, level.host) + 1; id != stages.end(); ++id) {
      RegionFinder finder(program, *id, regions[*id]);
      for (const int reader : readers[*id]) {
        Region ranges = regions[reader];
        ranges.insert(ranges.end(), terms[reader].begin(), terms[reader].end());
        finder.addReads(program[reader], ranges);
      }
      level.extents[*id] = extentsOf(regions[*id] = finder.region());
    }
  }
}

/// The innermost level that `id` is computed within, or kRoot.
int Locator::depthOf(int id) const {
  int innermost = count(levels_) - 1;
  if (id == draft_.depthLoop.stage) return innermost;
  if (id == draft_.output()) {
    while (innermost >= 0 && levels_[innermost].host == draft_.depthLoop.stage) --innermost;
    return innermost;
  }
  // A later part has its location, but is not yet computed there.
  const auto part = std::ranges::find(draft_.parts, id, &Part::output);
  return depthAt(part == draft_.parts.end() ? draft_.schedule.nests[id].site : part->location.site);
}

int Locator::depthAt(const Site& site) const {
  if (site.isRoot()) return kRoot;
  const auto level = std::ranges::find_if(levels_, [&](const Level& one) {
    return one.host == site.stage && one.loop.axis == site.axis && one.loop.step == site.step;
  });
  return level == levels_.end() ? depthOf(site.stage) : static_cast<int>(level - levels_.begin());
}

Location Locator::choose(int id) {
  const Stage& stage = draft_.stage(id);
  const auto at = [&](int64_t depth) -> Location {
    if (depth == kRoot) return {{}, stage.type.shape};
    const Level& level = levels_[depth];
    return {{level.host, level.loop.axis, level.loop.step}, level.extents.at(id)};
  };
  const auto fitsCache = [&](const Location& piece) {
    return elementCount(piece.extents) * info(stage.type.dtype).bytes <=
           shareOf(draft_.target.l2Bytes, kKeptShareOfL2);
  };
  int deepest = count(levels_) - 1;
  for (const int reader : draft_.program().consumersOf(id)) {
    if (draft_.laneReductions.contains(reader)) return at(depthOf(reader));
    deepest = std::min(deepest, depthOf(reader));
  }
  std::vector<int64_t> options{kRoot};
  int preferred = kRoot;
  for (int depth = 0; depth <= deepest; ++depth) {
    const double recomputation = levels_[depth].trips *
                                 static_cast<double>(elementCount(at(depth).extents)) /
                                 static_cast<double>(std::max<int64_t>(stage.type.elements(), 1));
    if (!levels_[depth].canHost || recomputation > kMostRecomputation) continue;
    options.push_back(depth);
    // A kept stage has tiles of its own, which want the largest piece that the cache holds.
    const bool isDeepEnough = draft_.keptSite.isRoot()
                                  ? preferred != kRoot && fitsCache(at(preferred))
                                  : depth > depthAt(draft_.keptSite);
    const bool settled = draft_.apart.contains(id) || (stage.isKept && isDeepEnough);
    if (recomputation <= kPreferredRecomputation && !settled) preferred = depth;
  }
  return at(draft_.choose(id, "location", options, preferred));
}

}  // namespace hone
