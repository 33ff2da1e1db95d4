#include <array>
#include <cmath>
#include <map>

#include "search/strategies/mutators.h"
#include "search/strategies/strategy.h"

namespace hone {
namespace {

constexpr int kElites = 5;
/// The fastest trial of another form stays a parent while it is within this of the fastest of all.
constexpr double kHopefulLoss = 1.2;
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

/// Each form's preferred schedule is measured, unless it is predicted this much slower than the
/// best.
constexpr double kHopelessLoss = 1.8;
/// Each pick makes the others of its form count as this much slower, so that no form takes a round.
constexpr double kCrowding = 0.02;
/// A user's space and the rules beside it each get this share of the picks, however they rank.
constexpr double kLeastShare = 0.25;

bool isOfOwnSpace(const Candidate& candidate) {
  return contains(candidate.trace.decisions, Decision{std::string(kOwnSpace), 1});
}

class EvolutionarySearch : public Strategy {
 public:
  EvolutionarySearch(const SearchSpace& space, const CostModel& model, uint64_t seed, bool isAided)
      : space_(space), model_(model), random_(seed), isAided_(isAided), hasOpened_(!isAided) {}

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
    if (Result<Candidate> candidate = space_.sample(Sampler(decisions)))
      elites_.emplace(time, Parent{std::move(candidate->choices), hashOfForm(candidate->trace)});
    std::unordered_set<size_t> forms;
    int rank = 0;
    const double limit = elites_.empty() ? 0 : kHopefulLoss * elites_.begin()->first;
    std::erase_if(elites_, [&](const auto& elite) {
      const bool leadsForm = forms.insert(elite.second.form).second && elite.first <= limit;
      return ++rank > kElites && !leadsForm;
    });
  }

 private:
  struct Parent {
    std::vector<Choice> choices;
    size_t form = 0;
  };

  struct Member {
    Candidate candidate;
    size_t form = 0;
  };

  /// Unmeasured candidates, the most promising first.
  using Ranking = std::multimap<double, Member>;

  struct Population {
    Ranking ranked;
    std::unordered_set<size_t> steps;
  };

  /// An index below `size` that favours the first.
  int favourFirst(int size) { return std::min(random_.below(size), random_.below(size)); }

  /// Logarithms of time.
  std::vector<double> costsOf(const std::vector<Candidate>& candidates) const {
    if (space_.customs().rank && !candidates.empty()) {
      std::vector<double> costs = space_.customs().rank(candidates);
      for (double& cost : costs) cost = std::log(cost);
      return costs;
    }
    std::vector<const Features*> features(candidates.size());
    std::ranges::transform(candidates, features.begin(),
                           [](const Candidate& candidate) { return &candidate.features; });
    return model_.predict(features);
  }

  void admit(Population& population, const std::vector<Sampler>& samplers, double bonus = 0) {
    std::vector<Candidate> candidates = sampleAll(space_, samplers);
    std::erase_if(candidates, [&](const Candidate& candidate) {
      const size_t hash = hashOfSteps(candidate.trace);
      return seenSteps_.contains(hash) || !population.steps.insert(hash).second;
    });
    const std::vector<double> costs = costsOf(candidates);
    for (int i = 0; i < count(candidates); ++i) {
      const size_t form = hashOfForm(candidates[i].trace);
      population.ranked.emplace(costs[i] - bonus, Member{std::move(candidates[i]), form});
    }
  }

  /// The preferred schedules of the other forms. A mutation seldom reaches one, since the decisions
  /// that it keeps suit the old form.
  std::vector<Sampler> hopefulForms() const {
    std::vector<Candidate> forms = sampleAll(space_, {Sampler()});
    std::unordered_set<size_t> seen;
    for (int next = 0; next < count(forms); ++next) {
      seen.insert(hashOfForm(forms[next].trace));
      for (Candidate& other : sampleAll(space_, otherFormsOf(forms[next].choices))) {
        if (seen.insert(hashOfForm(other.trace)).second) forms.push_back(std::move(other));
      }
    }
    // The trees have not seen these forms yet, so only the estimate can speak of them.
    const auto estimateOf = [](const Candidate& form) { return form.features.estimatedCycles; };
    std::vector<Sampler> hopeful;
    for (const Candidate& form : forms) {
      if (estimateOf(form) <=
          kHopelessLoss * estimateOf(*std::ranges::min_element(forms, {}, estimateOf)))
        hopeful.emplace_back(form.trace.decisions);
    }
    return hopeful;
  }

  std::vector<Sampler> breed(std::vector<std::vector<Choice>> parents) {
    std::erase_if(parents, [](const std::vector<Choice>& choices) { return choices.empty(); });
    std::vector<Sampler> children;
    for (int i = 0; i < kChildren && !parents.empty(); ++i) {
      std::vector<Decision> decisions = mutate(parents[favourFirst(count(parents))], random_);
      children.emplace_back(std::move(decisions), random_.next(), isAided_ ? 0 : 1);
    }
    return children;
  }

  Population evolve() {
    std::vector<std::vector<Choice>> parents;
    for (const auto& [time, elite] : elites_) parents.push_back(elite.choices);
    if (parents.empty() && isAided_) parents.push_back(space_.defaultCandidate().choices);

    Population population;
    admit(population, std::exchange(trusted_, {}), 2 * kTrustBonus);
    if (!std::exchange(hasOpened_, true)) admit(population, hopefulForms(), kTrustBonus);
    admit(population, std::exchange(suggested_, {}));
    for (int generation = 0; generation < kGenerations; ++generation) {
      std::vector<Sampler> samplers = breed(std::move(parents));
      const int immigrants = samplers.empty() ? kImmigrants + kChildren : kImmigrants;
      for (int i = 0; generation == 0 && i < immigrants; ++i) {
        const uint64_t seed = random_.next();
        const double exploration = kLeastExploration + (1 - kLeastExploration) * random_.unit();
        std::vector<Decision> origin;
        if (space_.customs().keepsRules) origin.push_back({std::string(kOwnSpace), i % 2});
        samplers.emplace_back(std::move(origin), seed, isAided_ ? exploration : 1);
      }
      admit(population, samplers);
      parents.clear();
      for (const auto& [cost, member] : population.ranked) {
        if (count(parents) < kParents) parents.push_back(member.candidate.choices);
      }
    }
    return population;
  }

  /// The best of a space that has had less than its share, or else the end.
  Ranking::iterator overdue(Ranking& ranked) const {
    const double least = kLeastShare * (picksBySpace_[0] + picksBySpace_[1]);
    return std::ranges::find_if(ranked, [&](const auto& entry) {
      return picksBySpace_.at(isOfOwnSpace(entry.second.candidate) ? 1 : 0) < least;
    });
  }

  /// Mostly the best by the model; now and then any, so that the model's errors get corrected.
  std::vector<Candidate> pick(Population population, int limit) {
    std::vector<Candidate> picked;
    auto& ranked = population.ranked;
    std::map<size_t, int> picksByForm;
    const auto crowdedCost = [&](const auto& entry) {
      return entry.first + kCrowding * picksByForm[entry.second.form];
    };
    while (count(picked) < limit && !ranked.empty()) {
      auto entry = overdue(ranked);
      if (entry == ranked.end())
        entry = random_.chance(kEpsilon) ? std::next(ranked.begin(), favourFirst(count(ranked)))
                                         : std::ranges::min_element(ranked, {}, crowdedCost);
      ++picksByForm[entry->second.form];
      Candidate candidate = std::move(ranked.extract(entry).mapped().candidate);
      seenSteps_.insert(hashOfSteps(candidate.trace));
      if (!seenCode_.insert(candidate.codeHash()).second) continue;
      ++picksBySpace_.at(isOfOwnSpace(candidate) ? 1 : 0);
      picked.push_back(std::move(candidate));
    }
    return picked;
  }

  const SearchSpace& space_;
  const CostModel& model_;
  Random random_;
  bool isAided_;
  bool hasOpened_;
  std::array<int, 2> picksBySpace_{};  ///< Of the rules, and of the user's own beside them.
  std::multimap<double, Parent> elites_;
  std::vector<Sampler> trusted_;
  std::vector<Sampler> suggested_;
  std::unordered_set<std::string> seenCode_;
  std::unordered_set<size_t> seenSteps_;
};

}  // namespace

std::unique_ptr<Strategy> makeEvolutionarySearch(const SearchSpace& space, const CostModel& model,
                                                 uint64_t seed) {
  return std::make_unique<EvolutionarySearch>(space, model, seed, true);
}

std::unique_ptr<Strategy> makeUnaidedSearch(const SearchSpace& space, const CostModel& model,
                                            uint64_t seed) {
  return std::make_unique<EvolutionarySearch>(space, model, seed, false);
}

}  // namespace hone
