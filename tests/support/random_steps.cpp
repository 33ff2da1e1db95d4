#include "tests/support/random_steps.h"

#include <numeric>

#include "compiler/schedule/lower.h"

namespace hone::test {
namespace {

Step randomStep(const Schedule& schedule, Random& random) {
  const Program& program = schedule.program;
  const std::vector<int> live = program.ancestors(program.output());
  const int id = random.pick(live);
  const Stage& stage = program[id];
  const int other = random.pick(live);
  const auto loopOf = [&](int of, bool innermost = false) {
    const std::vector<Loop>& loops = schedule.nests[of].loops;
    if (loops.empty()) return LoopId();
    const Loop& loop = innermost ? loops.back() : random.pick(loops);
    return LoopId{loop.axis, loop.step};
  };
  std::vector<Loop> swapped = schedule.nests[id].loops;
  if (!swapped.empty())
    std::swap(swapped[random.below(count(swapped))], swapped[random.below(count(swapped))]);
  std::vector<LoopId> order;
  order.reserve(swapped.size());
  for (const Loop& loop : swapped) order.push_back({loop.axis, loop.step});
  std::vector<int> axes(stage.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (!axes.empty()) std::swap(axes[random.below(count(axes))], axes.back());
  const int axis = random.below(stage.axisCount() + 1);
  const int size = random.pick<int>({2, 3, 4, 5, 8, 16});
  return random.pick<Step>({
      steps::Split{stage.name, {axis, size}},
      steps::Reorder{stage.name, order},
      steps::Parallel{stage.name, loopOf(id)},
      steps::Vectorize{stage.name, loopOf(id, true)},
      steps::Unroll{stage.name, loopOf(id)},
      steps::Peel{stage.name, loopOf(id)},
      steps::ComputeAt{stage.name, program[other].name, loopOf(other)},
      steps::ComputeAt{stage.name, program[program.output()].name, loopOf(program.output())},
      steps::SetLayout{stage.name, {size * random.below(2), axis, random.below(3)}},
      steps::Prefetch{stage.name, program[other].name, 64},
      steps::PrefetchTile{stage.name},
      steps::Inline{stage.name},
      steps::Fuse{stage.name, axis},
      steps::CacheRead{stage.name, random.below(2), axis},
      steps::CacheWrite{stage.name},
      steps::FactorReduction{stage.name, axis, size},
      steps::Winograd{stage.name, random.chance(0.5), {{size, 3}, {size, 3}}},
      steps::ShareReduction{stage.name, axis, size},
      steps::SplitWindow{stage.name, axis, 2 + random.below(2)},
      steps::Permute{stage.name, axes},
      steps::PrefetchAhead{stage.name, size},
      steps::PrefetchBatch{stage.name},
      steps::MaskTail{stage.name},
  });
}

}  // namespace

Trace randomTrace(const Program& program, Random& random, Trace trace) {
  Schedule schedule = std::move(*replay(program, trace));
  int64_t mostStatements = 150;
  const Kernel first = std::move(*lower(schedule));
  for (const Block& phase : first.phases)
    mostStatements = std::max(mostStatements, 2 * unrolledSize(phase));
  const int mostStages = schedule.program.size() + 12;
  for (int tries = 0; tries < 150; ++tries) {
    Schedule next = schedule;
    const Step step = randomStep(next, random);
    if (!applyStep(next, step) || next.program.size() > mostStages) continue;
    Result<Kernel> kernel = lower(next);
    if (!kernel) continue;
    if (std::ranges::any_of(kernel->phases, [&](const Block& phase) {
          return unrolledSize(phase) > mostStatements;
        }))
      continue;
    schedule = std::move(next);
    trace.steps.push_back(step);
  }
  return trace;
}

}  // namespace hone::test
