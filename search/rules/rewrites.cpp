// The rules that change the program before any loop is scheduled.
#include "search/rules/blocks.h"
#include "search/rules/reads.h"
#include "search/rules/rules.h"
#include "search/rules/transposing.h"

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
  bool inBlocks = false;    ///< By a product of weights in blocks.
  bool inWindow = false;    ///< A reduction reads other elements for each of its results.
  bool broadcast = false;   ///< A reduction reads one element for a whole vector of results.
};

int divisionsIn(const Index& index) {
  int divisions = 0;
  for (const Index::Term& term : index.terms())
    divisions += term.dividend ? 1 + divisionsIn(*term.dividend) : 0;
  return divisions;
}

bool isVectorAlong(const Stage& stage, const Read& read, int axis, int64_t lanes) {
  return axis >= 0 && strideInRuns(stage, read, axis, lanes) == 1;
}

void countPlaces(const Program& program, int id, Uses& uses) {
  int places = 0;
  for (const int reader : program.consumersOf(id)) {
    for (const ExprNode* read : loadsOf(program[reader].body)) {
      if (read->tensor != id) continue;
      ++places;
      int divisions = 0;
      for (const Index& index : read->indices) {
        divisions += divisionsIn(index);
        uses.indirect = uses.indirect || index.isIndirect();
      }
      uses.divisions = std::max(uses.divisions, divisions);
    }
  }
  uses.places = std::max(uses.places, places);
}

Uses usesOf(const Draft& draft, int id) {
  Uses uses;
  countPlaces(draft.program(), id, uses);
  // Reads that a short extent rules out are still in the code that is built.
  if (const std::optional<Schedule>& built = draft.varying)
    countPlaces(built->program, stageNamed(built->program, draft.nameOf(id)), uses);
  for (const int reader : draft.program().consumersOf(id)) {
    const Stage& stage = draft.stage(reader);
    uses.count += static_cast<double>(stage.type.elements()) *
                  static_cast<double>(elementCount(stage.reduction));
    uses.inRounding = uses.inRounding || narrows(stage.body);
    if (!stage.reduces()) continue;
    uses.inReduction = true;
    uses.inBlocks = uses.inBlocks || multipliesRuns(stage);
    for (const Read& read : readsOf(draft.program(), reader)) {
      if (read.tensor != id) continue;
      uses.broadcast =
          uses.broadcast || !isVectorAlong(stage, read, vectorAxisOf(stage), draft.target.lanes);
      uses.inWindow = uses.inWindow || variesWithEveryResult(stage, read);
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
bool prefersTestsToCopy(const Draft& draft, int id, const Uses& uses) {
  const Stage& padded = draft.stage(id);
  // A pool or a depthwise convolution does so little with each element that a copy would show.
  if (!uses.broadcast) return true;
  // Where an image's width varies, the tiles at both edges of each row would test in each step.
  if (padded.rank() > 3 && draft.varies(id, padded.rank() - 2)) return false;
  // A copy shows in a dense convolution with few filters too, if one test covers a whole vector.
  constexpr double kFewReads = 300;
  // Where most of the copy would be padding, the tests skip much of the arithmetic.
  const std::vector<int> sources = draft.program().producersOf(id);
  const bool isMostlyPadding =
      count(sources) == 1 && padded.type.elements() > 2 * draft.stage(sources[0]).type.elements();
  return (uses.count <= kFewReads || isMostlyPadding) && padded.rank() > 0 &&
         padded.type.shape.back() >= draft.target.lanes;
}

bool shouldInline(Draft& draft, int id) {
  const Stage& stage = draft.stage(id);
  if (stage.body->kind == ExprKind::Pack) return false;
  const bool isGuarded = !boundsOf(stage).empty();
  const Uses uses = usesOf(draft, id);
  if (wouldBloatCode(uses, isGuarded)) return false;
  if (isCostly(stage) || uses.inBlocks) return uses.count <= 1;
  // A gather may take its lanes one by one, and would then do the same to this arithmetic.
  if (uses.indirect && uses.count > 1 && stage.body->kind == ExprKind::Apply) return false;
  // Windows that are rounded one by one read several pixels as one vector, which a test would cut.
  const bool hasShortPixels = stage.rank() > 0 && stage.type.shape.back() < draft.target.lanes;
  if (isGuarded && uses.inRounding && uses.count > 1 && hasShortPixels) return false;
  if (!uses.inReduction) return true;
  // The vectors of a product's other operand are packed by the rule that tiles it.
  if (!isGuarded && (uses.broadcast || uses.inWindow) && uses.count > 1 &&
      readingAxisOf(draft, id) >= 0)
    return draft.flag(id, "inline", uses.broadcast);
  if (!isGuarded) return true;
  return draft.flag(id, "inline", prefersTestsToCopy(draft, id, uses));
}

/// Other constant stages are computed at compile time, and stored.
bool needsNoTable(const Draft& draft, int id) {
  const Stage& constant = draft.stage(id);
  // The panels of a tied table are the bytes that its product reads.
  if (constant.body->kind == ExprKind::Load && usesOf(draft, id).indirect) return false;
  return constant.body->kind == ExprKind::Load || loadsOf(constant.body).empty();
}

bool isTransform(const Draft& draft, int id) {
  if (!draft.bilinear) return false;
  const BilinearStages& stages = draft.bilinear->stages;
  return id == stages.gathered || contains(stages.inputs, id) || contains(stages.weights, id) ||
         contains(stages.outputs, id);
}

/// The stage that gathers a transform's input takes the place of such a one.
bool feedsTransform(const Draft& draft, int id) {
  if (!draft.bilinear) return false;
  const BilinearStages& stages = draft.bilinear->stages;
  const int first = draft.bilinear->isWinograd() ? stages.gathered : stages.inputs[0];
  return contains(draft.program().producersOf(first), id);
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
    if (isTransform(draft, id)) continue;
    if (constant[id] ? needsNoTable(draft, id)
                     : feedsTransform(draft, id) || shouldInline(draft, id))
      draft.apply(steps::Inline{stage.name});
  }
}

void cacheReducedOutput(Draft& draft) {
  const Stage& output = draft.stage(draft.output());
  if (output.reduces()) draft.apply(steps::CacheWrite{output.name});
}

void shareReductions(Draft& draft) {
  constexpr int64_t kFewestTermsPerShare = 256;
  constexpr int64_t kMostResultsToShare = 16384;
  const int64_t cores = draft.target.cores;
  if (cores == 1 || draft.bilinear || draft.output() != draft.result) return;
  const std::vector<int> running = draft.runningStages();
  for (const int id : running) {
    const Stage& stage = draft.stage(id);
    const bool readsOnlyOperands =
        draft.keptOperands().empty() &&
        std::ranges::none_of(draft.program().producersOf(id),
                             [&](int from) { return contains(running, from); });
    if (!stage.reduces() || !readsOnlyOperands || stage.type.elements() > kMostResultsToShare)
      continue;
    int axis = stage.rank();
    while (axis + 1 < stage.axisCount() && stage.extent(axis) == 1) ++axis;
    const int64_t terms = elementCount(stage.reduction);
    std::vector<int64_t> options{1};
    for (int64_t shares = cores; shares <= wantedJobs(draft); shares *= 2) {
      if (shares <= stage.extent(axis) && terms >= shares * kFewestTermsPerShare)
        options.push_back(shares);
    }
    const bool hasTooFewResults = stage.type.elements() < cores;
    const int64_t shares = draft.chooseForm(id, "shares", options, hasTooFewResults ? cores : 1);
    if (shares == 1) continue;
    draft.keepApart(
        draft.apply(steps::ShareReduction{stage.name, axis, ceilDiv(stage.extent(axis), shares)}));
    return;
  }
}

void factorReductions(Draft& draft) {
  const int64_t lanes = draft.target.lanes;
  for (const int id : draft.runningStages()) {
    if (draft.bilinear && id == draft.bilinear->stages.product) continue;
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
