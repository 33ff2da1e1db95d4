// The rules that change the program before any loop is scheduled.
#include "search/rules/reads.h"
#include "search/rules/rules.h"

namespace hone {
namespace {

bool isCostly(const Stage& stage) {
  bool costly = false;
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
  bool broadcast = false;  ///< A reduction reads one element for a whole vector of results.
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

bool shouldInline(Draft& draft, int id) {
  const Stage& stage = draft.stage(id);
  if (stage.body->kind == ExprKind::Pack) return false;
  const bool guarded = !boundsOf(stage).empty();
  const Uses uses = usesOf(draft, id);
  // Along a chain of such stages, the copies would multiply, as would the divisions of reshapes.
  constexpr int kMostCopies = 16;
  constexpr int kMostDivisions = 32;
  if (uses.places > (guarded ? 2 : kMostCopies) || uses.divisions > kMostDivisions) return false;
  if (isCostly(stage)) return uses.count <= 1;
  // A gather may take its lanes one by one, and would then do the same to this arithmetic.
  if (uses.indirect && uses.count > 1 && stage.body->kind == ExprKind::Apply) return false;
  if (!guarded) return true;
  // A copy is cheap beside a dense convolution, but not beside a grouped one or a pool.
  constexpr double kFewReads = 300;
  const bool copyShows = !uses.broadcast || (uses.count <= kFewReads && stage.rank() > 0 &&
                                             stage.type.shape.back() >= draft.target.lanes);
  return !uses.inReduction || draft.flag(id, "inline", copyShows);
}

/// The innermost reduction axis that vectors could run along, or -1.
int laneAxisOf(const Stage& stage, const std::vector<Read>& reads, int lanes) {
  int axis = stage.axisCount() - 1;
  while (axis >= stage.rank() && stage.extent(axis) == 1) --axis;
  const bool suits =
      axis >= stage.rank() && stage.extent(axis) >= lanes &&
      std::ranges::all_of(reads, [&](const Read& read) { return read.suitsVectors(axis); });
  return suits ? axis : -1;
}

bool vectorizesAcrossResults(const Stage& stage, const std::vector<Read>& reads, int lanes) {
  const int axis = vectorAxisOf(stage);
  if (axis < 0 || 2 * stage.extent(axis) < lanes) return false;
  return std::ranges::all_of(reads, [&](const Read& read) {
    int64_t reuse = 1;
    for (int other = 0; other < axis; ++other) reuse *= read.uses(other) ? 1 : stage.extent(other);
    const bool worthPacking = reuse >= lanes && !read.conditional;
    return read.suitsVectors(axis) || worthPacking;
  });
}

}  // namespace

void inlineCheapStages(Draft& draft) {
  const auto inlineIf = [&](int id, bool wanted) {
    if (wanted) draft.step("inline", {id});
  };
  const std::vector<bool> constant = draft.program().constantStages();
  for (const int id : draft.stages()) {
    const Stage& stage = draft.stage(id);
    if (!stage.isComputed() || stage.reduces() || id == draft.output()) continue;
    if (draft.winograd && id >= draft.winograd->padded) continue;
    const bool needsNoTable = stage.body->kind == ExprKind::Load || loadsOf(stage.body).empty();
    const bool feedsWinograd =
        draft.winograd && contains(draft.program().producersOf(draft.winograd->padded), id);
    inlineIf(id, constant[id] ? needsNoTable : feedsWinograd || shouldInline(draft, id));
  }
}

void cacheReducedOutput(Draft& draft) {
  if (draft.stage(draft.output()).reduces()) draft.step("cache_write", {draft.output()});
}

void factorReductions(Draft& draft) {
  if (draft.winograd) return;
  const int64_t lanes = draft.target.lanes;
  for (const int id : draft.runningStages()) {
    const Stage& stage = draft.stage(id);
    const std::vector<Read> reads = readsOf(draft.program(), id);
    const int axis = laneAxisOf(stage, reads, draft.target.lanes);
    if (axis < 0 ||
        !draft.flag(id, "rfactor", !vectorizesAcrossResults(stage, reads, draft.target.lanes)))
      continue;
    // Several vectors hide the latency of the additions.
    std::vector<int64_t> vectors{1, 2, 4};
    std::erase_if(vectors, [&](int64_t number) { return number * lanes > stage.extent(axis); });
    const int64_t factor =
        lanes * draft.choose(id, "partials", vectors, stage.extent(axis) / (4 * lanes));
    draft.step("rfactor", {id}, {axis, factor});
    draft.laneReductions.insert(id);
  }
}

}  // namespace hone
