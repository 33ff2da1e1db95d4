#pragma once

#include <optional>

#include "compiler/schedule/schedule.h"

namespace hone {

/// A step with its stages resolved. A primitive fails before it changes anything.
struct StepCall {
  Schedule& schedule;
  int id;
  int other;
  const std::vector<int64_t>& numbers;

  Program& program() const { return schedule.program; }
  Stage& stage() const { return schedule.program[id]; }
  Plan& plan() const { return schedule.plans[id]; }
  int number(int position) const { return static_cast<int>(numbers[position]); }

  /// Fails unless the stage is computed, and no step has touched its plan or relies on it.
  void requireUnscheduled() const;
  /// Gives the stage another definition, and resets its loops.
  void redefine(Shape reduction, Expr body) const;
};

int splitLoop(const StepCall& step);
int reorderLoops(const StepCall& step);
int markLoop(const StepCall& step, LoopKind kind);
int computeAt(const StepCall& step);
int setLayout(const StepCall& step);
int prefetchOperand(const StepCall& step);
int prefetchOwnTile(const StepCall& step);

int inlineStage(const StepCall& step);
int fuseAxes(const StepCall& step);
int cacheRead(const StepCall& step);
int cacheWrite(const StepCall& step);
int factorReduction(const StepCall& step);

int useWinograd(const StepCall& step);
int useDotProduct(const StepCall& step);

/// The factors of a sum of products of narrow integers. They point into the stage.
struct NarrowProduct {
  const ExprNode* data = nullptr;
  const ExprNode* weights = nullptr;
  int axis = -1;  ///< The reduction axis along which terms can share a word, if there is one.
};
std::optional<NarrowProduct> narrowProductOf(const Stage& stage);

/// Whether stage `id` is a dense 3x3 convolution with stride 1 and constant weights.
bool suitsWinograd(const Program& program, int id);

/// The stages that useWinograd() adds, from the id that it returns.
struct WinogradStages {
  explicit WinogradStages(int first)
      : padded(first),
        inputColumns(first + 1),
        input(first + 2),
        weights(first + 4),
        product(first + 5),
        outputColumns(first + 6) {}

  int padded;         ///< [batch, row, column, channel], in whole tiles.
  int inputColumns;   ///< [tile, a, column, channel]: transformed down the columns.
  int input;          ///< [tile, a, b, channel]
  int weights;        ///< [a, b, channel, filter]
  int product;        ///< [tile, a, b, filter]
  int outputColumns;  ///< [tile, row, b, filter]
};

}  // namespace hone
