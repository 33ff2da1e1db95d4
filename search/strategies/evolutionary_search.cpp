#include <map>

#include "search/strategies/mutators.h"
#include "search/strategies/strategy.h"

namespace hone {
namespace {

constexpr int kElites = 6;
constexpr int kGenerations = 2;
constexpr int kChildren = 40;
/// Random candidates that join the first generation. Each draws at least this share of its
/// decisions.
constexpr int kImmigrants = 16;
constexpr double kLeastExploration = 0.2;
constexpr int kParents = 10;
/// The share of the picks that ignore the ranking.
constexpr double kEpsilon = 0.15;
constexpr int kAttempts = 4;
constexpr double kTrustBonus = 100;  // More than any two costs differ.

class EvolutionarySearch : public Strategy {
 public:
  EvolutionarySearch(const SearchSpace& space, const CostModel& model, uint64_t seed)
      : space_(space), model_(model), random_(seed) {}

  std::vector<Candidate> propose(int limit) override {
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      if (std::vector<Candidate> picked = pick(evolve(), limit); !picked.empty()) return picked;
    }
    return {};
  }

  std::vector<Candidate> refine(const std::vector<Decision>& winner, int limit) override {
    Population population;
    if (Result<Candidate> centre = space_.sample(Sampler(winner)))
      admit(population, neighboursOf(centre->choices));
    return pick(std::move(population), limit);
  }

  void suggest(const std::vector<Decision>& decisions, bool trusted) override {
    (trusted ? trusted_ : suggested_).emplace_back(decisions);
  }

  void exclude(const Fingerprint& fingerprint) override {
    seenCode_.insert(fingerprint.codeHash);
    seenSteps_.insert(fingerprint.stepsHash);
  }

  void observe(const std::vector<Decision>& decisions, double time) override {
    elites_.emplace(time, decisions);
    if (count(elites_) > kElites) elites_.erase(std::prev(elites_.end()));
  }

 private:
  /// Unmeasured candidates, the most promising first.
  struct Population {
    std::multimap<double, Candidate> ranked;
    std::unordered_set<size_t> steps;
  };

  /// An index below `size` that favours the first.
  int favourFirst(int size) { return std::min(random_.below(size), random_.below(size)); }

  void admit(Population& population, const std::vector<Sampler>& samplers, double bonus = 0) {
    std::vector<Candidate> candidates = sampleAll(space_, samplers);
    std::erase_if(candidates, [&](const Candidate& candidate) {
      const size_t hash = hashOfSteps(candidate.trace);
      return seenSteps_.contains(hash) || !population.steps.insert(hash).second;
    });
    std::vector<const Features*> features(candidates.size());
    std::ranges::transform(candidates, features.begin(),
                           [](const Candidate& candidate) { return &candidate.features; });
    const std::vector<double> costs = model_.predict(features);
    for (int i = 0; i < count(candidates); ++i)
      population.ranked.emplace(costs[i] - bonus, std::move(candidates[i]));
  }

  std::vector<Sampler> breed(std::vector<std::vector<Choice>> parents) {
    std::erase_if(parents, [](const std::vector<Choice>& choices) { return choices.empty(); });
    std::vector<Sampler> children;
    for (int i = 0; i < kChildren && !parents.empty(); ++i) {
      children.push_back(mutate(parents[favourFirst(count(parents))], random_));
    }
    return children;
  }

  Population evolve() {
    std::vector<Sampler> founders;
    for (const auto& [time, decisions] : elites_) founders.emplace_back(decisions);
    if (founders.empty()) founders.emplace_back();
    std::vector<std::vector<Choice>> parents;
    for (Candidate& founder : sampleAll(space_, founders))
      parents.push_back(std::move(founder.choices));

    Population population;
    admit(population, std::exchange(trusted_, {}), kTrustBonus);
    admit(population, std::exchange(suggested_, {}));
    for (int generation = 0; generation < kGenerations; ++generation) {
      std::vector<Sampler> samplers = breed(std::move(parents));
      for (int i = 0; generation == 0 && i < kImmigrants; ++i) {
        const uint64_t seed = random_.next();
        samplers.emplace_back(std::vector<Decision>(), seed,
                              kLeastExploration + (1 - kLeastExploration) * random_.unit());
      }
      admit(population, samplers);
      parents.clear();
      for (const auto& [cost, candidate] : population.ranked) {
        if (count(parents) < kParents) parents.push_back(candidate.choices);
      }
    }
    return population;
  }

  /// Mostly the best by the model; now and then any, so that the model's errors get corrected.
  std::vector<Candidate> pick(Population population, int limit) {
    std::vector<Candidate> picked;
    auto& ranked = population.ranked;
    while (count(picked) < limit && !ranked.empty()) {
      const int rank = random_.chance(kEpsilon) ? favourFirst(count(ranked)) : 0;
      Candidate candidate = std::move(ranked.extract(std::next(ranked.begin(), rank)).mapped());
      seenSteps_.insert(hashOfSteps(candidate.trace));
      if (seenCode_.insert(candidate.codeHash()).second) picked.push_back(std::move(candidate));
    }
    return picked;
  }

  const SearchSpace& space_;
  const CostModel& model_;
  Random random_;
  std::multimap<double, std::vector<Decision>> elites_;
  std::vector<Sampler> trusted_;
  std::vector<Sampler> suggested_;
  std::unordered_set<std::string> seenCode_;
  std::unordered_set<size_t> seenSteps_;
};

}  // namespace

std::unique_ptr<Strategy> makeEvolutionarySearch(const SearchSpace& space, const CostModel& model,
                                                 uint64_t seed) {
  return std::make_unique<EvolutionarySearch>(space, model, seed);
}

}  // namespace hone
