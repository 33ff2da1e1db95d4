// The rules that change the program before any loop is scheduled.
#include "search/rules/reads.h"
#include "search/rules/rules.h"

namespace hone {
namespace {

bool isCostly(const Stage& stage) {
  bool costly = narrows(stage.body);
  forEachNode(stage.body, [&](const ExprNode& node) {
    costly = costly || node.kind == ExprKind::Pack ||
             (node.kind == ExprKind::Apply && isCostly(node.op));
  });
  return costly;
}

/// How the running stages read one stage.
struct Uses {
  double count = 0;   ///< Elements read, over the stage's own.
  int places = 0;     ///< Loads, each of which inlining would replace by a copy of the stage.
  int divisions = 0;  ///< The most in the indices of one load.
  bool indirect = false;
  bool inReduction = false;
  bool inRounding = false;  ///< Of the operand of a narrow product.
  bool broadcast = false;   ///< A reduction reads one element for a whole vector of results.
};

int divisionsIn(const Index& index) {
  int divisions = 0;
  for (const Index::Term& term : index.terms())
    divisions += term.dividend ? 1 + divisionsIn(*term.dividend) : 0;
  return divisions;
}

Uses usesOf(const Draft& draft, int id) {
  Uses uses;
  for (const int reader : draft.program().consumersOf(id)) {
    const Stage& stage = draft.stage(reader);
    uses.count += static_cast<double>(stage.type.elements()) *
                  static_cast<double>(elementCount(stage.reduction));
    for (const ExprNode* read : loadsOf(stage.body)) {
      if (read->tensor != id) continue;
      ++uses.places;
      int divisions = 0;
      for (const Index& index : read->indices) {
        divisions += divisionsIn(index);
        uses.indirect = uses.indirect || index.isIndirect();
      }
      uses.divisions = std::max(uses.divisions, divisions);
    }
    uses.inRounding = uses.inRounding || narrows(stage.body);
    if (!stage.reduces()) continue;
    uses.inReduction = true;
    for (const Read& read : readsOf(draft.program(), reader)) {
      uses.broadcast =
          uses.broadcast || (read.tensor == id && read.offset.stride(vectorAxisOf(stage)) != 1);
    }
  }
  uses.count /= static_cast<double>(std::max<int64_t>(draft.stage(id).type.elements(), 1));
  return uses;
}

/// Along a chain of inlined stages, the copies multiply, as do the divisions of reshapes.
bool wouldBloatCode(const Uses& uses, bool isGuarded) {
  constexpr int kMostCopies = 16;
  constexpr int kMostGuardedCopies = 2;
  constexpr int kMostDivisions = 32;
  return uses.places > (isGuarded ? kMostGuardedCopies : kMostCopies) ||
         uses.divisions > kMostDivisions;
}

/// Whether a reduction had better test for padding than read a padded copy.
bool prefersTestsToCopy(const Stage& padded, const Uses& uses, int lanes) {
  // A pool or a depthwise convolution does so little with each element that a copy would show.
  if (!uses.broadcast) return true;
  // So does a dense convolution with few filters, provided that one test covers a whole vector.
  constexpr double kFewReads = 300;
  return uses.count <= kFewReads && padded.rank() > 0 && padded.type.shape.back() >= lanes;
}

bool shouldInline(Draft& draft, int id) {
  const Stage& stage = draft.stage(id);
  if (stage.body->kind == ExprKind::Pack) return false;
  const bool isGuarded = !boundsOf(stage).empty();
  const Uses uses = usesOf(draft, id);
  if (wouldBloatCode(uses, isGuarded)) return false;
  if (isCostly(stage)) return uses.count <= 1;
  // A gather may take its lanes one by one, and would then do the same to this arithmetic.
  if (uses.indirect && uses.count > 1 && stage.body->kind == ExprKind::Apply) return false;
  // Windows that are rounded one by one read several pixels as one vector, which a test would cut.
  const bool hasShortPixels = stage.rank() > 0 && stage.type.shape.back() < draft.target.lanes;
  if (isGuarded && uses.inRounding && uses.count > 1 && hasShortPixels) return false;
  if (!isGuarded || !uses.inReduction) return true;
  return draft.flag(id, "inline", prefersTestsToCopy(stage, uses, draft.target.lanes));
}

/// Other constant stages are computed at compile time, and stored.
bool needsNoTable(const Stage& constant) {
  return constant.body->kind == ExprKind::Load || loadsOf(constant.body).empty();
}

bool isWinogradTransform(const Draft& draft, int id) {
  if (!draft.winograd) return false;
  const WinogradStages& stages = *draft.winograd;
  return id == stages.padded || id == stages.inputColumns || id == stages.input ||
         id == stages.outputColumns;
}

/// Winograd's own padded stage takes the place of such a one.
bool feedsWinograd(const Draft& draft, int id) {
  return draft.winograd && contains(draft.program().producersOf(draft.winograd->padded), id);
}

/// Whether every aligned run of `width` terms along `axis` is one vector in memory. That can hold
/// under a division too, as where a reduction reads through a transposed view.
bool areRunsVectors(const Stage& stage, const std::vector<Read>& reads, int axis, int64_t width) {
  const Var run{axis, ceilDiv(stage.extent(axis), width)};
  const Var lane{stage.axisCount(), width};
  return std::ranges::all_of(reads, [&](const Read& read) {
    return read.suitsVectors(axis) ||
           read.offset.substitute({{axis, Index(run) * width + lane}}).stride(lane.id) == 1;
  });
}

/// The innermost reduction axis that vectors could run along, or -1.
int laneAxisOf(const Stage& stage, const std::vector<Read>& reads, int lanes) {
  int axis = stage.axisCount() - 1;
  while (axis >= stage.rank() && stage.extent(axis) == 1) --axis;
  const bool suits = axis >= stage.rank() && stage.extent(axis) >= lanes &&
                     areRunsVectors(stage, reads, axis, lanes);
  return suits ? axis : -1;
}

bool vectorizesAcrossResults(const Stage& stage, const std::vector<Read>& reads, int lanes) {
  const int axis = vectorAxisOf(stage);
  const bool fillsHalfAVector = axis >= 0 && 2 * stage.extent(axis) >= lanes;
  if (!fillsHalfAVector) return false;
  return std::ranges::all_of(reads, [&](const Read& read) {
    int64_t reuse = 1;
    for (int other = 0; other < axis; ++other) reuse *= read.uses(other) ? 1 : stage.extent(other);
    const bool worthPacking = reuse >= lanes && !read.conditional;
    return read.suitsVectors(axis) || worthPacking;
  });
}

}  // namespace

void inlineCheapStages(Draft& draft) {
  const std::vector<bool> constant = draft.program().constantStages();
  for (const int id : draft.stages()) {
    const Stage& stage = draft.stage(id);
    if (!stage.isComputed() || stage.reduces() || id == draft.output()) continue;
    if (isWinogradTransform(draft, id)) continue;
    if (constant[id] ? needsNoTable(stage) : feedsWinograd(draft, id) || shouldInline(draft, id))
      draft.apply(steps::Inline{stage.name});
  }
}

void cacheReducedOutput(Draft& draft) {
  const Stage& output = draft.stage(draft.output());
  if (output.reduces()) draft.apply(steps::CacheWrite{output.name});
}

void factorReductions(Draft& draft) {
  const int64_t lanes = draft.target.lanes;
  for (const int id : draft.runningStages()) {
    if (draft.winograd && id == draft.winograd->product) continue;
    const Stage& stage = draft.stage(id);
    const std::vector<Read> reads = readsOf(draft.program(), id);
    const int axis = laneAxisOf(stage, reads, draft.target.lanes);
    if (axis < 0) continue;
    if (!draft.flag(id, "rfactor", !vectorizesAcrossResults(stage, reads, draft.target.lanes)))
      continue;
    // Several vectors hide the latency of the additions, if each has enough terms to add.
    constexpr int64_t kFewestTermsPerPartial = 4;
    std::vector<int64_t> vectors{1, 2, 4};
    std::erase_if(vectors, [&](int64_t number) {
      return number * lanes > stage.extent(axis) ||
             !areRunsVectors(stage, reads, axis, number * lanes);
    });
    const int64_t preferred = stage.extent(axis) / (kFewestTermsPerPartial * lanes);
    const int64_t partials = lanes * draft.choose(id, "partials", vectors, preferred);
    draft.apply(steps::FactorReduction{stage.name, axis, partials});
    draft.laneReductions.insert(id);
  }
}

}  // namespace hone
