// Neighbouring windows of a pool overlap, so they can share the results of short runs.
#include <numeric>

#include "compiler/schedule/algorithms.h"
#include "compiler/schedule/primitives.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

/// The last axis of the results that moves `index`, or -1.
int walkerOf(const Stage& stage, const Index& index) {
  int axis = stage.rank() - 1;
  while (axis >= 0 && !index.uses(axis)) --axis;
  return axis;
}

/// The read's axes in the order of the results that walk them, so that vectors suit both stages.
std::vector<int> walkingOrder(const Stage& stage, const Indices& read) {
  std::vector<int> order(read.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int at) { return walkerOf(stage, read[at]); });
  return order;
}

}  // namespace

std::optional<WindowAxis> windowAxisOf(const Stage& stage, int axis) {
  if (axis < stage.rank() || axis >= stage.axisCount() || !stage.varyingReduction.empty())
    return std::nullopt;
  const std::vector<const ExprNode*> reads = loadsOf(stage.body);
  if (count(reads) != 1 || uses(stage.body, ExprKind::Guard) ||
      !conditionalLoadsOf(stage.body).empty())
    return std::nullopt;
  const Indices& read = reads[0]->indices;
  const auto usesAxis = [&](const Index& index) { return index.uses(axis); };
  if (std::ranges::count_if(read, usesAxis) != 1) return std::nullopt;
  const auto index = std::ranges::find_if(read, usesAxis);
  const int64_t dilation = index->stride(axis).value_or(0);
  if (dilation <= 0 || walkerOf(stage, *index) < 0) return std::nullopt;
  return WindowAxis{reads[0], static_cast<int>(index - read.begin()), dilation};
}

bool allowsOverlap(ScalarOp reducer) {
  return reducer == ScalarOp::Max || reducer == ScalarOp::Min;
}

int applyTo(const Subject& subject, const steps::SplitWindow& step) {
  subject.requireUnscheduled();
  const Stage whole = subject.stage();
  const std::optional<WindowAxis> window = windowAxisOf(whole, step.axis);
  if (!window) fail("the stage is no pool whose window slides along axis {}", step.axis);
  const int64_t length = whole.extent(step.axis);
  require(step.spacing > 1 && step.spacing <= length, "the spacing must be from 2 to the extent");
  require(length % step.spacing == 0 || allowsOverlap(whole.reducer),
          "the spacing of a sum's runs must divide the extent");
  const int64_t runs = length / step.spacing;
  const int64_t taps = length - (runs - 1) * step.spacing;

  const ExprNode& read = *window->read;
  Dims starts = subject.program()[read.tensor].type.dims();
  starts[window->position] = starts[window->position] - (taps - 1) * window->dilation;
  Dims shape;
  Indices source(starts.size());
  Indices run;
  for (const int position : walkingOrder(whole, read.indices)) {
    source[position] = Var{count(shape), starts[position].capacity()};
    shape.push_back(starts[position]);
    run.push_back(read.indices[position].substitute(
        {{step.axis, Index(Var{step.axis, runs}) * step.spacing}}));
  }
  source[window->position] =
      source[window->position] + Index(Var{count(shape), taps}) * window->dilation;
  const Expr term = rewrite(whole.body, {}, [&](const ExprNode&, const Indices&) {
    return load(read.type, read.tensor, source);
  });
  const int id = subject.program().reduce(whole.name + ".runs", shape, whole.reducer, {taps}, term);
  Shape reduction = whole.reduction;
  reduction[step.axis - whole.rank()] = runs;
  subject.redefine(reduction, load(whole.type.dtype, id, run));
  return id;
}

}  // namespace hone
