#include "search/rules/reads.h"

namespace hone {

std::vector<Read> readsOf(const Program& program, int id) {
  const Expr& body = program[id].body;
  const std::vector<const ExprNode*> conditional = conditionalLoadsOf(body);
  std::vector<Read> reads;
  for (const ExprNode* node : loadsOf(body)) {
    reads.push_back({node->tensor, node->indices,
                     flatten(node->indices, program[node->tensor].type.shape),
                     contains(conditional, node)});
  }
  return reads;
}

std::optional<int64_t> strideInRuns(const Stage& stage, const Read& read, int axis, int64_t width) {
  if (const std::optional<int64_t> stride = read.offset.stride(axis)) return stride;
  const Var run{axis, ceilDiv(stage.extent(axis), width)};
  const Var lane{stage.axisCount(), width};
  return read.offset.substitute({{axis, Index(run) * width + lane}}).stride(lane.id);
}

bool areRunsVectors(const Stage& stage, const std::vector<Read>& reads, int axis, int64_t width) {
  return std::ranges::all_of(reads, [&](const Read& read) {
    const std::optional<int64_t> stride = strideInRuns(stage, read, axis, width);
    return stride == 0 || stride == 1;
  });
}

bool variesWithEveryResult(const Stage& stage, const Read& read) {
  for (int axis = 0; axis < stage.rank(); ++axis) {
    if (stage.extent(axis) > 1 && !read.uses(axis)) return false;
  }
  return true;
}

bool readsElementForElement(const Program& program, int reader, int producer) {
  const Shape& shape = program[reader].type.shape;
  return program[producer].type.shape == shape &&
         std::ranges::all_of(loadsOf(program[reader].body), [&](const ExprNode* read) {
           return read->tensor != producer || read->indices == axesOver(shape);
         });
}

int64_t divisorOf(const std::vector<Read>& reads, int axis) {
  for (const Read& read : reads) {
    for (const Index::Term& term : read.offset.terms()) {
      if (term.dividend && term.dividend->terms().size() == 1 && term.dividend->stride(axis) == 1)
        return term.modulus;
    }
  }
  return 1;
}

bool unpacksWeights(const Stage& stage) {
  return stage.reduces() && stage.type.dtype == DType::Float32 &&
         stage.body->kind == ExprKind::Apply && stage.body->op == ScalarOp::Mul &&
         uses(stage.body, ScalarOp::ShiftRight);
}

int vectorAxisOf(const Stage& stage) {
  int axis = stage.rank() - 1;
  while (axis >= 0 && stage.extent(axis) <= 1) --axis;
  return axis;
}

Bounds boundsOf(const Stage& stage) {
  Bounds bounds;
  forEachNode(stage.body, [&](const ExprNode& node) {
    bounds.insert(bounds.end(), node.bounds.begin(), node.bounds.end());
  });
  return bounds;
}

bool isGuardedAlong(const Stage& stage, int axis) {
  return std::ranges::any_of(boundsOf(stage),
                             [&](const Bound& bound) { return bound.index.uses(axis); });
}

bool fusesFreely(const Program& program, int id, int axis) {
  const Stage& stage = program[id];
  if (stage.extent(axis) == 1 || stage.extent(axis + 1) == 1) return true;
  if (isGuardedAlong(stage, axis) || isGuardedAlong(stage, axis + 1)) return false;
  return std::ranges::all_of(readsOf(program, id), [&](const Read& read) {
    // Beyond an axis that varies, strides are not those of the capacities.
    for (int own = 1; own < count(read.indices); ++own) {
      const auto isMoved = [&](const Index& index) { return index.uses(axis); };
      if (program[read.tensor].dim(own).varies() &&
          std::any_of(read.indices.begin(), read.indices.begin() + own, isMoved))
        return false;
    }
    const auto inner = read.offset.stride(axis + 1);
    return inner && read.offset.stride(axis) == *inner * stage.extent(axis + 1);
  });
}

}  // namespace hone
