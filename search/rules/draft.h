#pragma once

#include <deque>
#include <optional>
#include <set>

#include "compiler/ops/bilinear.h"
#include "compiler/ops/encoding.h"
#include "compiler/schedule/primitives.h"
#include "compiler/schedule/trace.h"
#include "compiler/target/target.h"
#include "search/rules/sampler.h"

namespace hone {

using Loops = std::vector<Loop>;

inline Loops operator+(Loops outer, const Loops& inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  return outer;
}

/// Where a stage is computed, and how much of it at a time.
struct Location {
  Site site;
  Shape extents;
};

/// A piece of a program that ends in its output or in a kept stage.
struct Part {
  int output = 0;
  Location location;
};

/// Winograd's or Strassen's algorithm, whose last transform is part of the output.
struct BilinearPart {
  BilinearStages stages;
  Shape spans;       ///< What one tile covers of each axis of the output; of the last, in vectors.
  int lastAxis = 0;  ///< The axis of the output that the last transform runs along,
  int64_t lastSpacing = 1;  ///< and how far apart its results lie there.

  bool isWinograd() const { return stages.gathered >= 0; }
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
        result(program.output()),
        parts{{program.output(), {{}, program[program.output()].type.shape}}} {}

  const Program& program() const { return schedule.program; }
  const Stage& stage(int id) const { return schedule.program[id]; }
  const std::string& nameOf(int id) const { return stage(id).name; }
  int output() const { return parts.front().output; }
  const Location& location() const { return parts.front().location; }
  bool isNested() const { return !location().site.isRoot(); }

  void finishPart();

  /// The stages of this part, consumers first.
  std::vector<int> stages() const;
  /// Those of them that are neither operands nor computed at compile time.
  std::vector<int> runningStages() const;

  /// The results of earlier parts that this one reads.
  std::vector<int> keptOperands() const;

  /// The stage as it is built, where extents may vary.
  const Stage& builtStage(int id) const;
  bool varies(int id, int axis) const { return builtStage(id).dim(axis).varies(); }
  bool canFuse(int id, int axis) const {
    return !varies(id, axis + 1) || builtStage(id).dim(axis) == 1;
  }
  /// Whether the axis and the next can be fused, with no division in any read.
  bool fusesFreely(int id, int axis) const;

  /// Adds the step to the trace, and returns the stage that it made or changed.
  int apply(Step step);

  /// Splits, reorders and marks so that the stage has these loops. A repeated loop counts once,
  /// where it first appears, and an axis that is left out goes first.
  void arrange(int id, const std::vector<Loop>& loops);

  /// The innermost of `loops` once stage `id` has dropped those that repeat.
  Loop lastOf(int id, const std::vector<Loop>& loops) const;

  /// Makes stage `id` the end of a part of its own. No step is needed, as only rules see parts.
  void keepApart(int id);

  void computeAt(int id, int host, const Loop& loop) {
    apply(steps::ComputeAt{nameOf(id), nameOf(host), {loop.axis, loop.step}});
  }

  int64_t choose(int id, const std::string& what, std::vector<int64_t> options, int64_t preferred) {
    return sampler.choose(decisionName(id, what), std::move(options), preferred);
  }
  /// For a decision on which most of the later ones depend.
  int64_t chooseForm(int id, const std::string& what, std::vector<int64_t> options,
                     int64_t preferred) {
    return sampler.choose(decisionName(id, what), std::move(options), preferred, true);
  }
  /// For a decision that changes how the weights are stored, which an encoding leaves no room for.
  int64_t chooseForWeights(int id, const std::string& what, std::vector<int64_t> options,
                           int64_t preferred, bool isForm = false) {
    Sampler preferring;
    return (encoding ? preferring : sampler)
        .choose(decisionName(id, what), std::move(options), preferred, isForm);
  }
  bool flag(int id, const std::string& what, bool preferred) {
    return sampler.flag(decisionName(id, what), preferred);
  }

  /// Usually `STAGE.WHAT`. So that decisions carry over to a task with another epilogue, those of
  /// the output are just `WHAT`, and those of its cache-write copy bear the output's name.
  std::string decisionName(int id, const std::string& what) const;

  Schedule schedule;
  std::optional<Schedule>
      varying;  ///< The same steps on the function that is built, if it differs.
  const Program* ranged = nullptr;  ///< The function at any size, of which this is one bucket.
  std::optional<Encoding> encoding;
  bool sharesPanels = false;  ///< Other kernels read the weights too, with other tiles.
  Trace trace;
  const Target& target;
  Sampler& sampler;

  int result;                    ///< The stage that is written to the function's output.
  std::deque<Part> parts;        ///< This part, and then those to come.
  std::set<int> arranged;        ///< The stages that have their loops.
  std::set<int> laneReductions;  ///< What rfactor left of a stage: a reduction across one vector.
  std::set<int> apart;           ///< Kept stages that are computed whole by default.
  std::set<int> finished;        ///< The stages that got their loops in a part before this one.
  int softmaxShares = -1;
  std::optional<BilinearPart> bilinear;  ///< Of this part, as are the next two.
  Site keptSite;   ///< If not the root, the loop in which kept stages are computed by default.
  Site depthLoop;  ///< The loop over the blocks of a reduction's depth, or else the root.
};

}  // namespace hone
