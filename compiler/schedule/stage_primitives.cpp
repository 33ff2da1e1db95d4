// Primitives that rewrite the program into another with the same result.
#include <map>

#include "compiler/schedule/primitives.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

/// Replaces every read of stage `id`. Equal reads get one expression, which keeps sharing intact.
void replaceReads(Program& program, int id, const std::function<Expr(const Indices&)>& replace) {
  std::map<Indices, Expr> replaced;
  const auto rewriteLoad = [&](const ExprNode& read, const Indices& indices) -> Expr {
    if (read.tensor != id) return nullptr;
    Expr& expr = replaced[indices];
    if (!expr) expr = replace(indices);
    return expr;
  };
  for (int reader = 0; reader < program.size(); ++reader) {
    if (!contains(program.producersOf(reader), id)) continue;
    program[reader].body = rewrite(program[reader].body, {}, rewriteLoad);
  }
}

Indices allAxes(const Stage& stage) {
  Shape extents = stage.type.shape;
  extents.insert(extents.end(), stage.reduction.begin(), stage.reduction.end());
  return axesOver(extents);
}

}  // namespace

void StepCall::redefine(Shape reduction, Expr body) const {
  stage().reduction = std::move(reduction);
  stage().body = std::move(body);
  plan() = plainPlan(stage());
}

void StepCall::requireUnscheduled() const {
  require(stage().isComputed(), "the stage is an operand");
  const auto reliesOnIt = [&](const Plan& plan) {
    return plan.site.stage == id || plan.prefetched == id;
  };
  require(plan().loops == plainPlan(stage()).loops && plan().site.isRoot() &&
              plan().layout == Layout() && plan().prefetched < 0 &&
              std::ranges::none_of(schedule.plans, reliesOnIt),
          "this must come before the stage is scheduled");
}

int inlineStage(const StepCall& step) {
  step.requireUnscheduled();
  require(!step.stage().reduces() && step.id != step.program().output(),
          "a reduction or the output cannot be inlined");
  const Expr body = std::exchange(step.stage().body, zeroOf(step.stage().type.dtype));
  replaceReads(step.program(), step.id,
               [&](const Indices& indices) { return rewrite(body, bindAxes(indices)); });
  return step.id;
}

int fuseAxes(const StepCall& step) {
  step.requireUnscheduled();
  const int outer = step.number(0);
  Stage& stage = step.stage();
  require(outer < stage.rank() - 1 && stage.type.elements() > 0,
          "the axis and the next must be spatial and not empty");
  Shape& shape = stage.type.shape;
  const int64_t innerExtent = shape[outer + 1];
  shape[outer] *= innerExtent;
  shape.erase(shape.begin() + outer + 1);

  Indices before = allAxes(stage);
  const Index fused = before[outer];
  before[outer] = fused % innerExtent;
  before.insert(before.begin() + outer, fused / innerExtent);
  step.redefine(stage.reduction, rewrite(stage.body, bindAxes(before)));
  replaceReads(step.program(), step.id, [&](Indices indices) {
    indices[outer] = indices[outer] * innerExtent + indices[outer + 1];
    indices.erase(indices.begin() + outer + 1);
    return load(stage.type.dtype, step.id, std::move(indices));
  });
  return step.id;
}

int cacheRead(const StepCall& step) {
  require(step.stage().isComputed(), "the stage is an operand");
  const Stage reader = step.stage();
  const std::vector<const ExprNode*> reads = loadsOf(reader.body);
  require(step.number(0) < count(reads), "the stage has only {} reads", reads.size());
  const ExprNode* read = reads[step.number(0)];
  require(!contains(conditionalLoadsOf(reader.body), read),
          "a conditional or indirect read cannot be cached");
  const Expr value = load(read->type, read->tensor, read->indices);
  const int lastAxis = step.number(1);
  require(lastAxis < reader.axisCount() && usesVar(value, lastAxis),
          "the read does not vary along axis {}", lastAxis);

  std::vector<int> axes;
  for (int axis = 0; axis < reader.axisCount(); ++axis) {
    if (axis != lastAxis && usesVar(value, axis)) axes.push_back(axis);
  }
  axes.push_back(lastAxis);
  Shape shape;
  Bindings renumbered;
  Indices position;
  for (const int axis : axes) {
    renumbered.emplace_back(axis, Var{count(shape), reader.extent(axis)});
    position.emplace_back(Var{axis, reader.extent(axis)});
    shape.push_back(reader.extent(axis));
  }
  const int cache =
      step.program().compute(reader.name + ".pack", shape, rewrite(value, renumbered));
  step.stage().body = rewrite(reader.body, {}, [&](const ExprNode& node, const Indices&) {
    return &node == read ? load(read->type, cache, position) : nullptr;
  });
  return cache;
}

int cacheWrite(const StepCall& step) {
  step.requireUnscheduled();
  Stage local = step.stage();
  local.name += ".local";
  const int cache = step.program().add(local);
  step.redefine({}, load(local.type.dtype, cache, axesOver(local.type.shape)));
  return cache;
}

int factorReduction(const StepCall& step) {
  step.requireUnscheduled();
  const Stage whole = step.stage();
  const int axis = step.number(0);
  const int64_t factor = step.number(1);
  require(axis >= whole.rank() && axis < whole.axisCount(), "the axis is not a reduction axis");
  require(factor > 1 && factor <= whole.extent(axis), "the factor must be from 2 to the extent");

  Shape shape = whole.type.shape;
  shape.push_back(factor);
  Shape reduction = whole.reduction;
  reduction[axis - whole.rank()] = ceilDiv(whole.extent(axis), factor);
  const Index lane = Var{whole.rank(), factor};
  Indices before = axesOver(whole.type.shape);
  for (const Index& index : axesOver(reduction, count(shape))) before.push_back(index);
  before[axis] = before[axis] * factor + lane;
  const Expr term =
      guard({{before[axis], 0, whole.extent(axis)}}, rewrite(whole.body, bindAxes(before)),
            identityOf(whole.reducer, whole.type.dtype));
  const int partial =
      step.program().reduce(whole.name + ".partial", shape, whole.reducer, reduction, term);
  step.redefine({factor}, load(whole.type.dtype, partial, axesOver(shape)));
  return partial;
}

}  // namespace hone
