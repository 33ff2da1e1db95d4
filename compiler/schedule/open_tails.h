// The tail of a loop along an axis that varies has many lengths. Only a register tile needs code
// for each; what surrounds it, such as a softmax or an epilogue, takes the length at run time.
#pragma once

#include <map>
#include <span>

#include "compiler/schedule/nesting.h"
#include "compiler/schedule/regions.h"

namespace hone {

/// Whether one of the loops over `axis` is neither unrolled nor a vector, and has a finer step.
bool hasPlainLoop(std::span<const Loop> loops, int axis, int64_t belowStep = INT64_MAX);

/// Whether each position along `axis` looks up a value of its own. A vector of those takes code for
/// each lane, and gains little.
bool looksUpAlong(const Expr& body, int axis);

class OpenTails {
 public:
  OpenTails(const Schedule& schedule, const Nesting& nesting)
      : schedule_(schedule), nesting_(nesting) {}

  /// If the tail of this loop can stay open: the stages in it whose register tile spans the axis.
  std::optional<std::vector<int>> tiledStages(int host, int position) const;

  /// Whether this unrolled loop over `range` becomes a plain one, as in a tail or a long epilogue.
  bool rolls(int id, int position, const Range& range) const;

 private:
  /// The axis of the host, and of each stage in the loop, that runs along the loop's own. Nothing
  /// if a stage is read with a shift or a stride, since its part of the tail would be unknown.
  std::optional<std::map<int, int>> axesAlong(int host, int position) const;
  bool isPeriodic(int id, int axis) const;
  const Site& siteOf(int id) const { return schedule_.nests[id].site; }
  /// The loops of its host that enclose a stage.
  std::span<const Loop> loopsAround(int id) const;

  const Schedule& schedule_;
  const Nesting& nesting_;
};

}  // namespace hone
