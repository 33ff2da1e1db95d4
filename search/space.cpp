#include "search/space.h"

#include <array>

#include "compiler/schedule/lower.h"
#include "compiler/support/text.h"
#include "search/rules/rules.h"

namespace hone {
namespace {

/// The first rules rewrite the program; the rest give loops to the stages that have none yet.
constexpr std::array kRules{
    chooseVectorAxis,  chooseAlgorithm, chooseSoftmaxBlocks, chooseWindowPasses, chooseDotProducts,
    inlineCheapStages, shareReductions, cacheReducedOutput,  factorReductions,   tileBilinear,
    tileSoftmaxShares, tileReduction,   tileOutput,          placeProducers,     alignRows,
};

}  // namespace

std::string Candidate::codeHash() const { return stableHash(print(kernel)); }

Candidate SearchSpace::complete(Trace trace, Schedule schedule) const {
  Kernel kernel = std::move(*lower(schedule));
  Features features = extractFeatures(kernel, target_);
  return {std::move(trace), {}, std::move(schedule), std::move(kernel), std::move(features)};
}

Result<Candidate> SearchSpace::sample(Sampler sampler) const {
  return attempt([&] {
    Draft draft(program_, target_, sampler);
    lookThroughBlocks(draft);
    for (; !draft.parts.empty(); draft.finishPart()) {
      for (const auto rule : kRules) rule(draft);
    }
    writeBlocks(draft);
    for (const Choice& choice : sampler.choices()) draft.trace.decisions.push_back(choice.decision);
    Candidate candidate = complete(std::move(draft.trace), std::move(draft.schedule));
    candidate.choices = sampler.choices();
    return candidate;
  });
}

Result<Candidate> SearchSpace::replay(Trace trace) const {
  return attempt([&] {
    Schedule schedule = std::move(*hone::replay(program_, trace));
    return complete(std::move(trace), std::move(schedule));
  });
}

Candidate SearchSpace::defaultCandidate(std::string* problem) const {
  Result<Candidate> preferred = sample(Sampler());
  if (problem != nullptr) *problem = preferred.reason();
  // Plain loops are slow, but fit any limit that the rules might exceed.
  return std::move(preferred ? *preferred : *replay({}));
}

}  // namespace hone
