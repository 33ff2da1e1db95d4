#include "compiler/schedule/open_tails.h"

namespace hone {

bool hasPlainLoop(std::span<const Loop> loops, int axis, int64_t belowStep) {
  return std::ranges::any_of(loops, [&](const Loop& loop) {
    return loop.axis == axis && loop.step < belowStep && loop.kind != LoopKind::Unrolled &&
           loop.kind != LoopKind::Vector;
  });
}

bool looksUpAlong(const Expr& body, int axis) {
  bool found = false;
  forEachNode(body, [&](const ExprNode& node) {
    found = found || (node.kind == ExprKind::Lookup && usesVar(node.args[0], axis));
  });
  return found;
}

std::optional<std::map<int, int>> OpenTails::axesAlong(int host, int position) const {
  const Program& program = schedule_.program;
  std::map<int, int> axes{{host, schedule_.nests[host].loops[position].axis}};
  for (auto id = nesting_.running().rbegin(); id != nesting_.running().rend(); ++id) {
    if (!axes.contains(*id)) continue;
    const int own = axes.at(*id);
    for (const ExprNode* read : loadsOf(program[*id].body)) {
      if (!nesting_.isWithin(read->tensor, host, position)) continue;
      for (int axis = 0; axis < count(read->indices); ++axis) {
        if (!read->indices[axis].uses(own)) continue;
        if (axisPassedOn(program[*id], *read, program[read->tensor], axis) != own ||
            axes.try_emplace(read->tensor, axis).first->second != axis)
          return std::nullopt;
      }
    }
  }
  return axes;
}

/// Whether its positions take turns at different code, as those of a Winograd tile do.
bool OpenTails::isPeriodic(int id, int axis) const {
  bool periodic = false;
  forEachNode(schedule_.program[id].body, [&](const ExprNode& node) {
    for (const Index& index : node.indices) periodic = periodic || !index.stride(axis);
    for (const Bound& bound : node.bounds) periodic = periodic || !bound.index.stride(axis);
  });
  return periodic;
}

std::optional<std::vector<int>> OpenTails::tiledStages(int host, int position) const {
  const std::vector<Loop>& loops = schedule_.nests[host].loops;
  const int axis = loops[position].axis;
  const int64_t step = loops[position].step;
  // Narrow pieces of columns would go through memory, from where a wider load gets them slowly.
  const bool isOfVectors = loops.back().kind == LoopKind::Vector && loops.back().axis == axis;
  if (schedule_.program[host].reduces() || isOfVectors ||
      !hasPlainLoop({&loops[position], 1}, axis))
    return std::nullopt;
  const std::optional<std::map<int, int>> axes = axesAlong(host, position);
  if (!axes || (axes->size() == 1 && !isPeriodic(host, axis))) return std::nullopt;
  std::vector<int> tiled;
  for (const auto& [id, own] : *axes) {
    if (id == host) continue;
    const StageSchedule& nest = schedule_.nests[id];
    // A piece could not tell where in a block it starts.
    if (nest.layout.block > 0 && own + 1 == schedule_.program[id].rank()) return std::nullopt;
    bool needsPieces = schedule_.program[id].reduces() && !hasPlainLoop(nest.loops, own, step);
    int outermost = id;
    for (; siteOf(outermost).stage != host; outermost = siteOf(outermost).stage) {
      const auto outer = axes->find(siteOf(outermost).stage);
      if (outer == axes->end()) return std::nullopt;
      needsPieces = needsPieces && !hasPlainLoop(loopsAround(outermost), outer->second, step);
    }
    if (std::ranges::count(loopsAround(outermost).subspan(position + 1), axis, &Loop::axis) > 0)
      return std::nullopt;
    if (needsPieces) tiled.push_back(outermost);
  }
  return tiled;
}

std::span<const Loop> OpenTails::loopsAround(int id) const {
  const Site& site = siteOf(id);
  const StageSchedule& host = schedule_.nests[site.stage];
  return std::span(host.loops).first(host.positionOf(site.axis, site.step) + 1);
}

bool OpenTails::rolls(int id, int position, const Range& range) const {
  const Stage& stage = schedule_.program[id];
  const std::vector<Loop>& loops = schedule_.nests[id].loops;
  const Loop& loop = loops[position];
  if (loop.kind != LoopKind::Unrolled || stage.reduces() || isPeriodic(id, loop.axis)) return false;
  if (range.stop) return !range.isMaskedVector;
  // LLVM spills the sums of a tile inside its loop if it must hold them through a long epilogue.
  bool isLong = false;
  forEachNode(stage.body, [&](const ExprNode& node) {
    isLong = isLong || (node.kind == ExprKind::Apply && isCostly(node.op));
  });
  return isLong && stage.dim(loop.axis).varies() && loop.axis != loops.back().axis;
}

}  // namespace hone
