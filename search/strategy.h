#pragma once

#include <memory>
#include <optional>
#include <unordered_set>

#include "costmodel/cost_model.h"
#include "search/space.h"

namespace hone {

/// Proposes the candidates of one task to measure next. The same seed and the same observations
/// give the same proposals, however many threads work on them.
class Strategy {
 public:
  virtual ~Strategy() = default;

  /// Up to `limit` candidates whose code was neither proposed nor observed before. None means that
  /// the space seems exhausted.
  virtual std::vector<Candidate> propose(int limit) = 0;

  /// Like propose(), but one step from `winner` along one decision each.
  virtual std::vector<Candidate> refine(const std::vector<Decision>& /*winner*/, int limit) {
    return propose(limit);
  }

  /// The decisions of a similar workload's winner. `trusted` ones are measured however they rank.
  virtual void suggest(const std::vector<Decision>& /*decisions*/, bool /*trusted*/) {}

  /// A measurement, from this job or an earlier one. A failure has no time.
  virtual void observe(const Trace& trace, const std::string& codeHash,
                       std::optional<double> seconds) = 0;
};

/// Draws every decision uniformly. The baseline.
std::unique_ptr<Strategy> makeRandomReplay(const SearchSpace& space, uint64_t seed);

/// The same in the form of the next, for whoever chooses between them.
inline std::unique_ptr<Strategy> makeUnguidedSearch(const SearchSpace& space, const CostModel&,
                                                    uint64_t seed) {
  return makeRandomReplay(space, seed);
}

/// Mutates the best measured traces for some generations, under `model`'s ranking.
std::unique_ptr<Strategy> makeEvolutionarySearch(const SearchSpace& space, const CostModel& model,
                                                 uint64_t seed);

/// The same under the analytic estimate alone, which learns nothing.
inline std::unique_ptr<Strategy> makeGeneticSearch(const SearchSpace& space, const CostModel&,
                                                   uint64_t seed) {
  static const CostModel kUntrained;
  return makeEvolutionarySearch(space, kUntrained, seed);
}

/// Takes every combination of decisions in a fixed order.
std::unique_ptr<Strategy> makeGridSearch(const SearchSpace& space, const CostModel&, uint64_t seed);

/// The candidates of the samplers that give one, in order. Runs on all cores.
std::vector<Candidate> sampleAll(const SearchSpace& space, const std::vector<Sampler>& samplers);

}  // namespace hone
