#pragma once

#include <optional>

#include "compiler/schedule/steps.h"

namespace hone {

/// The stage that a step applies to.
struct Subject {
  Schedule& schedule;
  int id;

  Program& program() const { return schedule.program; }
  Stage& stage() const { return schedule.program[id]; }
  StageSchedule& nest() const { return schedule.nests[id]; }

  /// Fails unless the stage is computed, and no step has touched its nest or relies on it.
  void requireUnscheduled() const;
  /// Gives the stage another definition, and resets its loops.
  void redefine(Dims reduction, Expr body) const;
};

/// Fails if there is none.
int stageNamed(const Program& program, const std::string& name);

// Each of these returns the stage that it made or changed, or fails before it changes anything.
int applyTo(const Subject& subject, const steps::Split& step);
int applyTo(const Subject& subject, const steps::Reorder& step);
int applyTo(const Subject& subject, const steps::Parallel& step);
int applyTo(const Subject& subject, const steps::Vectorize& step);
int applyTo(const Subject& subject, const steps::Unroll& step);
int applyTo(const Subject& subject, const steps::Peel& step);
int applyTo(const Subject& subject, const steps::ComputeAt& step);
int applyTo(const Subject& subject, const steps::SetLayout& step);
int applyTo(const Subject& subject, const steps::Prefetch& step);
int applyTo(const Subject& subject, const steps::PrefetchTile& step);
int applyTo(const Subject& subject, const steps::PrefetchAhead& step);
int applyTo(const Subject& subject, const steps::PrefetchBatch& step);
int applyTo(const Subject& subject, const steps::MaskTail& step);
int applyTo(const Subject& subject, const steps::Inline& step);
int applyTo(const Subject& subject, const steps::Fuse& step);
int applyTo(const Subject& subject, const steps::Permute& step);
int applyTo(const Subject& subject, const steps::WriteBlocked& step);
int applyTo(const Subject& subject, const steps::CacheRead& step);
int applyTo(const Subject& subject, const steps::CacheWrite& step);
int applyTo(const Subject& subject, const steps::FactorReduction& step);
int applyTo(const Subject& subject, const steps::ShareReduction& step);
int applyTo(const Subject& subject, const steps::Winograd& step);
int applyTo(const Subject& subject, const steps::Strassen& step);
int applyTo(const Subject& subject, const steps::SplitSoftmax& step);
int applyTo(const Subject& subject, const steps::SplitWindow& step);
int applyTo(const Subject& subject, const steps::Dot& step);

/// Whether the output is a copy of stage `id` that lies as `layout` would store that.
bool isOutputCopyOf(const Program& program, int id, const Layout& layout);

/// The factors of a sum of products of narrow integers, or of bfloat16. They point into the stage.
struct NarrowProduct {
  const ExprNode* data = nullptr;
  const ExprNode* weights = nullptr;
  ScalarOp widening = ScalarOp::Cast;  ///< What makes a factor of each.
  int axis = -1;                       ///< The reduction axis whose terms can share words, if any.
  Dim depth;                           ///< Its extent.
  bool hasOwnWords = false;  ///< That axis is a whole one of the data, so no two sums share a word.

  bool isOfIntegers() const { return widening == ScalarOp::Cast; }
  /// Empty if the `dot` step can give it this form.
  std::string_view whyNot(const DotForm& form) const;
};
std::optional<NarrowProduct> narrowProductOf(const Program& program, int id);

}  // namespace hone
