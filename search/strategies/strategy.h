#pragma once

#include <functional>
#include <memory>
#include <unordered_set>

#include "costmodel/cost_model.h"
#include "search/space.h"

namespace hone {

/// What tells a candidate from all others.
struct Fingerprint {
  std::string codeHash;
  size_t stepsHash = 0;  ///< Cheaper to compare by, but different steps can give the same code.
};

size_t hashOfSteps(const Trace& trace);

/// Equal for traces with the same algorithm, vector axis and division of the terms. The times of
/// one form say little of how fast another can become.
size_t hashOfForm(const Trace& trace);

/// Proposes the candidates of one task to measure next. The same seed and the same observations
/// give the same proposals, however many threads work on them.
class Strategy {
 public:
  virtual ~Strategy() = default;

  /// Up to `limit` candidates whose code was neither proposed nor excluded before. None means that
  /// the space seems exhausted.
  virtual std::vector<Candidate> propose(int limit) = 0;

  /// Like propose(), but one step from `winner` along one decision each.
  virtual std::vector<Candidate> refine(const std::vector<Decision>& /*winner*/, int limit) {
    return propose(limit);
  }

  /// The decisions of a similar workload's winner. `trusted` ones are measured however they rank.
  virtual void suggest(const std::vector<Decision>& /*decisions*/, bool /*trusted*/) {}

  /// A candidate that has been measured, or is being measured, and must not be proposed.
  virtual void exclude(const Fingerprint& fingerprint) = 0;

  /// A measured time, from this job or an earlier one, in any unit that stays the same.
  virtual void observe(const std::vector<Decision>& /*decisions*/, double /*time*/) {}
};

/// Draws every decision uniformly. The baseline.
std::unique_ptr<Strategy> makeRandomReplay(const SearchSpace& space, uint64_t seed);

/// Mutates the best measured traces for some generations, under `model`'s ranking.
std::unique_ptr<Strategy> makeEvolutionarySearch(const SearchSpace& space, const CostModel& model,
                                                 uint64_t seed);

/// The same with no use of what the rules prefer, which shows what the cost model is worth.
std::unique_ptr<Strategy> makeUnaidedSearch(const SearchSpace& space, const CostModel& model,
                                            uint64_t seed);

/// Takes every combination of decisions in a fixed order.
std::unique_ptr<Strategy> makeGridSearch(const SearchSpace& space);

using StrategyFactory =
    std::function<std::unique_ptr<Strategy>(const SearchSpace&, const CostModel&, uint64_t seed)>;

/// By the names of --tuner.
StrategyFactory strategyNamed(const std::string& name);

/// The candidates of the samplers that give one, in order. The rules run on all cores.
std::vector<Candidate> sampleAll(const SearchSpace& space, const std::vector<Sampler>& samplers);

}  // namespace hone
