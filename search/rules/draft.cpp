#include "search/rules/draft.h"

#include <array>

namespace hone {

std::vector<int> runningStagesOf(const Program& program) {
  const std::vector<bool> constant = program.constantStages();
  std::vector<int> ids = program.ancestors(program.output());
  std::erase_if(ids, [&](int id) { return constant[id] || !program[id].isComputed(); });
  std::ranges::reverse(ids);
  return ids;
}

std::vector<int> Draft::stages() const {
  std::vector<int> ids = program().ancestors(output());
  std::ranges::reverse(ids);
  std::set<int> reached{output()};
  for (const int id : ids) {
    if (!reached.contains(id)) continue;
    for (const int producer : program().producersOf(id)) {
      if (!stage(producer).isKept) reached.insert(producer);
    }
  }
  std::erase_if(ids, [&](int id) { return !reached.contains(id); });
  return ids;
}

std::vector<int> Draft::runningStages() const {
  const std::vector<bool> constant = program().constantStages();
  std::vector<int> ids = stages();
  std::erase_if(ids, [&](int id) { return constant[id] || !stage(id).isComputed(); });
  return ids;
}

std::vector<int> Draft::keptOperands() const {
  std::vector<int> kept;
  for (const int id : runningStages()) {
    for (const int producer : program().producersOf(id)) {
      if (stage(producer).isKept && !contains(kept, producer)) kept.push_back(producer);
    }
  }
  return kept;
}

std::string Draft::decisionName(int id, const std::string& what) const {
  if (id == program().output()) return what;
  const std::string& outputName = stage(program().output()).name;
  return (stage(id).name == outputName + ".local" ? outputName : stage(id).name) + "." + what;
}

int Draft::step(const std::string& primitive, const std::vector<int>& stages,
                std::vector<int64_t> numbers) {
  Step step{primitive, {}, std::move(numbers)};
  for (const int id : stages) step.stages.push_back(stage(id).name);
  const int result = *applyStep(schedule, step);
  trace.steps.push_back(std::move(step));
  return result;
}

void Draft::arrange(int id, const std::vector<Loop>& loops) {
  arranged.insert(id);
  Plan wanted;
  const bool parallel = !loops.empty() && loops[0].kind == LoopKind::Parallel;
  for (int axis = 0; axis < stage(id).axisCount(); ++axis) {
    if (std::ranges::find(loops, axis, &Loop::axis) == loops.end()) {
      wanted.loops.push_back({axis, 1, parallel ? LoopKind::Parallel : LoopKind::Serial});
    }
  }
  for (const Loop& loop : loops) {
    if (wanted.positionOf(loop.axis, loop.step) < 0) wanted.loops.push_back(loop);
  }
  std::vector<int64_t> order;
  for (const Loop& loop : wanted.loops) {
    if (loop.step > 1) step("split", {id}, {loop.axis, loop.step});
    order.insert(order.end(), {loop.axis, loop.step});
  }
  const auto same = [](const Loop& a, const Loop& b) {
    return a.axis == b.axis && a.step == b.step;
  };
  if (!std::ranges::equal(wanted.loops, schedule.plans[id].loops, same))
    step("reorder", {id}, order);
  constexpr std::array kMarks{"", "peel", "parallel", "unroll", "vectorize"};
  for (const Loop& loop : wanted.loops) {
    if (loop.kind != LoopKind::Serial)
      step(kMarks.at(static_cast<size_t>(loop.kind)), {id}, {loop.axis, loop.step});
  }
}

}  // namespace hone
