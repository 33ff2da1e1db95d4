#include "search/space.h"

#include <fmt/format.h>

#include <array>

#include "compiler/ops/op.h"
#include "compiler/ops/shape_buckets.h"
#include "compiler/schedule/lower.h"
#include "compiler/support/text.h"
#include "search/rules/rules.h"

namespace hone {
namespace {

/// The first rules rewrite the program; the rest give loops to the stages that have none yet.
constexpr std::array kRules{
    chooseVectorAxis,  chooseAlgorithm,   chooseSoftmaxBlocks, chooseWindowPasses,
    chooseDotProducts, inlineCheapStages, shareReductions,     cacheReducedOutput,
    factorReductions,  tileBilinear,      tileSoftmaxShares,   tileReduction,
    tileOutput,        placeProducers,    alignRows,           maskTails,
};

}  // namespace

std::string Candidate::codeHash() const { return stableHash(print(kernel, ModelScalars::Hidden)); }

bool Candidate::hasCode(const std::string& hash) const {
  return hash == codeHash() || hash == stableHash(print(kernel));
}

SearchSpace::SearchSpace(const Graph& function, Target target)
    : program_(toProgram(atItsPoint(function))),
      target_(std::move(target)),
      point_(function.point),
      encoding_(encodingOf(function)),
      sharesPanels_(!point_.empty() || target_.sharesWeights || hasTiedWeights(function)) {
  if (point_.empty()) return;
  varying_ = toProgram(withUnitsFixed(function));
  if (encoding_) ranged_ = toProgram(function);
  // At one point a stage may seem a constant, such as the positions of a sequence.
  const std::vector<bool> constant = varying_->constantStages();
  for (const int id : varying_->ancestors(varying_->output())) {
    const int twin = program_.find((*varying_)[id].name);
    if (twin >= 0) program_[twin].isRunTime = !constant[id] && program_[twin].isComputed();
  }
}

Candidate SearchSpace::complete(Trace trace, Schedule schedule) const {
  Kernel kernel = std::move(*lower(schedule));
  // Lane by lane, such a tile would be right but slow.
  for (const MicroKernel* mapped : microKernelsOf(kernel))
    require(target_.has(mapped->feature), "{} needs a CPU with {}", mapped->name, mapped->feature);
  Candidate candidate{std::move(trace), {}, std::move(schedule), std::move(kernel)};
  candidate.features = extractFeatures(candidate.kernel, target_);
  if (varying_) {
    candidate.schedule = std::move(*hone::replay(*varying_, candidate.trace));
    candidate.kernel = std::move(*lower(candidate.schedule));
  }
  return candidate;
}

Candidate SearchSpace::draft(Sampler& sampler) const {
  Draft draft(program_, target_, sampler);
  draft.ranged = ranged_ ? &*ranged_ : &program_;
  draft.encoding = encoding_;
  draft.sharesPanels = sharesPanels_;
  if (varying_) draft.varying.emplace(*varying_);
  lookThroughBlocks(draft);
  for (; !draft.parts.empty(); draft.finishPart()) {
    for (const auto rule : kRules) rule(draft);
  }
  writeBlocks(draft);
  for (const Choice& choice : sampler.choices()) draft.trace.decisions.push_back(choice.decision);
  Candidate candidate = complete(std::move(draft.trace), std::move(draft.schedule));
  candidate.choices = sampler.choices();
  return candidate;
}

Candidate SearchSpace::sketch(Sampler sampler) const {
  Sketch sketch(program_, target_, std::move(sampler));
  if (const std::string refusal = customs_.space(sketch); !refusal.empty()) throw Error(refusal);
  Candidate candidate = complete(sketch.trace(), std::move(sketch.schedule));
  candidate.choices = sketch.sampler.choices();
  return candidate;
}

SearchSpace SearchSpace::with(Customs customs) const {
  SearchSpace changed = *this;
  changed.customs_ = std::move(customs);
  return changed;
}

Result<Candidate> SearchSpace::sample(Sampler sampler) const {
  const bool isOwn =
      customs_.space &&
      (!customs_.keepsRules || sampler.choose(std::string(kOwnSpace), {0, 1}, 0, true) != 0);
  return attempt([&] { return isOwn ? sketch(sampler) : draft(sampler); });
}

Result<Candidate> SearchSpace::replay(Trace trace) const {
  return attempt([&] {
    Schedule schedule = std::move(*hone::replay(program_, trace));
    return complete(std::move(trace), std::move(schedule));
  });
}

Result<Candidate> SearchSpace::withLessCode() const {
  Sampler preferring;
  Result<Candidate> candidate = attempt([&] { return draft(preferring); });
  std::vector<Decision> decisions;
  for (const std::string_view kind : {"unroll", "rows", "vectors"}) {
    for (const auto& [decision, options, isForm] : preferring.choices()) {
      if (decision.name == kind || decision.name.ends_with(fmt::format(".{}", kind)))
        decisions.push_back({decision.name, kind == "unroll" ? 1 : decision.value / 2});
    }
    if (!candidate) candidate = sample(Sampler(decisions));
  }
  return candidate;
}

Candidate SearchSpace::defaultCandidate(std::string* problem) const {
  Result<Candidate> preferred = sample(Sampler());
  if (!preferred && !customs_.space) {
    if (Result<Candidate> smaller = withLessCode()) preferred = std::move(smaller);
  }
  if (problem != nullptr) *problem = preferred.reason();
  if (preferred) return std::move(*preferred);
  // Plain loops are slow, but fit any limit that the rules might exceed.
  return std::move(*replay({}));
}

}  // namespace hone
