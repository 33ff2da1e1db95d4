#pragma once

#include <deque>
#include <optional>
#include <set>

#include "compiler/schedule/primitives.h"
#include "compiler/schedule/trace.h"
#include "compiler/target/target.h"
#include "search/sampler.h"

namespace hone {

/// Where a stage is computed, and how much of it at a time.
struct Location {
  Site site;
  Shape extents;
};

/// The stages that run, consumers first.
std::vector<int> runningStagesOf(const Program& program);

/// A schedule in the making, and the trace that leads to it. An illegal step throws its reason.
///
/// Kept stages cut a program into parts. The rules see one part at a time, from the last to the
/// first, as if it were a whole function.
struct Draft {
  Draft(const Program& program, const Target& target, Sampler& sampler)
      : schedule(program),
        target(target),
        sampler(sampler),
        parts{{program.output(), {{}, program[program.output()].type.shape}}} {}

  const Program& program() const { return schedule.program; }
  const Stage& stage(int id) const { return schedule.program[id]; }
  int output() const { return parts.front().first; }
  const Location& location() const { return parts.front().second; }
  bool isNested() const { return !location().site.isRoot(); }

  /// The stages of this part, and those of them that run. Consumers first.
  std::vector<int> stages() const;
  std::vector<int> runningStages() const;

  /// The results of earlier parts that this one reads.
  std::vector<int> keptOperands() const;

  int step(const std::string& primitive, const std::vector<int>& stages,
           std::vector<int64_t> numbers = {});

  /// Splits, reorders and marks so that the stage has these loops. A repeated loop counts once,
  /// where it first appears, and an axis that is left out goes first.
  void arrange(int id, const std::vector<Loop>& loops);

  void computeAt(int id, int host, const Loop& loop) {
    step("compute_at", {id, host}, {loop.axis, loop.step});
  }

  int64_t choose(int id, const std::string& what, std::vector<int64_t> options, int64_t preferred) {
    return sampler.choose(decisionName(id, what), std::move(options), preferred);
  }
  bool flag(int id, const std::string& what, bool preferred) {
    return sampler.flag(decisionName(id, what), preferred);
  }

  /// The output goes unnamed, and its cache-write copy takes its name, so that decisions carry over
  /// to a task with another epilogue or with none.
  std::string decisionName(int id, const std::string& what) const;

  Schedule schedule;
  Trace trace;
  const Target& target;
  Sampler& sampler;

  std::deque<std::pair<int, Location>> parts;  ///< The output of this part, then of those to come.
  std::set<int> arranged;
  std::set<int> laneReductions;  ///< What rfactor left of a stage: a reduction across one vector.
  std::optional<WinogradStages> winograd;
};

}  // namespace hone
