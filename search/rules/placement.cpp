// Loops for stages outside a register tile, and where producers are computed.
#include <map>

#include "compiler/schedule/regions.h"
#include "search/rules/blocks.h"
#include "search/rules/reads.h"
#include "search/rules/rules.h"

namespace hone {
namespace {

constexpr int kRoot = -1;
constexpr int kMostPeeledLoops = 2;

/// Loops that walk a stage in memory order with a vector innermost.
std::vector<Loop> vectorLoops(Draft& draft, int id) {
  const Stage& stage = draft.stage(id);
  const Layout& layout = draft.schedule.plans[id].layout;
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
  for (int axis = stage.axisCount() - 1; axis >= stage.rank() && !acrossLanes; --axis) add(axis, 1);
  if (vectorAxis >= 0 && !acrossLanes) {
    const int64_t lanes = draft.target.lanes;
    const bool isPartial = std::ranges::any_of(draft.program().consumersOf(id), [&](int reader) {
      return draft.laneReductions.contains(reader);
    });
    const bool fixedWidth = isPartial || layout.block > 0 || stage.extent(vectorAxis) < 2 * lanes;
    add(vectorAxis, isPartial ? stage.extent(vectorAxis)
                    : fixedWidth
                        ? lanes
                        : lanes * draft.choose(id, "vectors", {1, 2, 4}, stage.reduces() ? 4 : 2));
  }
  for (int axis = stage.rank() - 1; axis >= 0; --axis) {
    if (axis != vectorAxis) add(axis, 1);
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

/// For each stage and each loop of the output: how often each element of the stage would be
/// computed if it were placed there.
std::map<int, std::vector<double>> recomputation(const Draft& draft) {
  const Program& program = draft.program();
  const std::vector<int> stages = draft.runningStages();
  std::map<int, Region> regions;
  std::map<int, std::vector<int>> readers;
  for (const int id : stages) {
    regions[id] = wholeRegion(program[id].type.shape);
    for (const int producer : program.producersOf(id)) readers[producer].push_back(id);
  }
  std::map<int, std::vector<double>> factors;
  double trips = 1;
  int nextVar = kFirstLoopVar;
  for (const Loop& loop : draft.schedule.plans[draft.output()].loops) {
    if (loop.kind == LoopKind::Unrolled || loop.kind == LoopKind::Vector) break;
    Range& range = regions[draft.output()][loop.axis];
    const int64_t extent = std::clamp<int64_t>(range.extent, 1, loop.step);
    trips *= static_cast<double>(ceilDiv(range.extent, extent));
    range = {range.base + Index(Var{nextVar++, range.extent / extent}) * loop.step, extent};
    for (const int id : stages) {
      if (id == draft.output()) continue;
      RegionFinder finder(id, regions[id]);
      for (const int reader : readers[id])
        finder.addReads(program[reader], withReduction(program[reader], regions[reader]));
      regions[id] = finder.region();
      double elements = trips;
      for (const Range& part : regions[id]) elements *= static_cast<double>(part.extent);
      factors[id].push_back(elements /
                            static_cast<double>(std::max<int64_t>(program[id].type.elements(), 1)));
    }
  }
  return factors;
}

/// The position of the output's loop that `id` is computed within, or kRoot.
int depthOf(const Draft& draft, int id) {
  const Plan& output = draft.schedule.plans[draft.output()];
  if (id == draft.output()) return count(output.loops);
  const Site& site = draft.schedule.plans[id].site;
  if (site.isRoot()) return kRoot;
  return site.stage == draft.output() ? output.positionOf(site.axis, site.step)
                                      : depthOf(draft, site.stage);
}

int chooseDepth(Draft& draft, int id, const std::vector<double>& factors) {
  constexpr double kPreferredRecomputation = 1.3;
  constexpr double kMostRecomputation = 4;
  const std::vector<Loop>& loops = draft.schedule.plans[draft.output()].loops;
  int deepest = count(factors) - 1;
  for (const int reader : draft.program().consumersOf(id)) {
    if (draft.laneReductions.contains(reader)) return depthOf(draft, reader);
    deepest = std::min(deepest, depthOf(draft, reader));
  }
  std::vector<int64_t> options{kRoot};
  int preferred = kRoot;
  for (int position = 0; position <= deepest; ++position) {
    const Loop& loop = loops[position];
    const bool beforeParallel =
        position + 1 < count(loops) && loops[position + 1].kind == LoopKind::Parallel;
    const bool once =
        loop.kind != LoopKind::Parallel && tripsOf(draft.stage(draft.output()), {loop}) == 1;
    if (beforeParallel || once || factors[position] > kMostRecomputation) continue;
    options.push_back(position);
    if (factors[position] <= kPreferredRecomputation) preferred = position;
  }
  return static_cast<int>(draft.choose(id, "location", options, preferred));
}

}  // namespace

void tileOutput(Draft& draft) {
  const int output = draft.output();
  if (draft.arranged.contains(output)) return;
  const bool alone = draft.runningStages().size() == 1;
  for (int axis = draft.stage(output).rank() - 2; alone && axis >= 0; --axis) {
    if (fusesFreely(draft.program(), output, axis)) draft.step("fuse", {output}, {axis});
  }
  arrangeAtRoot(draft, output, !alone || draft.target.cores > 1);
}

void placeProducers(Draft& draft) {
  std::vector<int> stages = draft.runningStages();
  std::erase_if(stages, [&](int id) { return draft.arranged.contains(id); });
  if (stages.empty()) return;
  std::map<int, std::vector<double>> factors = recomputation(draft);
  for (const int id : stages) {
    const int depth = chooseDepth(draft, id, factors[id]);
    if (depth == kRoot) {
      arrangeAtRoot(draft, id, draft.target.cores > 1);
    } else {
      draft.arrange(id, vectorLoops(draft, id));
      draft.computeAt(id, draft.output(), draft.schedule.plans[draft.output()].loops[depth]);
    }
  }
}

}  // namespace hone
