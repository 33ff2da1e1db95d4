#include "search/strategies/strategy.h"

namespace hone {
namespace {

/// Counts through the decisions like an odometer, each from the value that its rule prefers.
class GridSearch : public Strategy {
 public:
  explicit GridSearch(const SearchSpace& space) : space_(space) {}

  std::vector<Candidate> propose(int limit) override {
    constexpr int kMostDraws = 20000;
    std::vector<Candidate> fresh;
    for (int draws = 0; !isDone_ && count(fresh) < limit && draws < kMostDraws; ++draws) {
      std::vector<Decision> fixed(wheels_.size());
      std::ranges::transform(wheels_, fixed.begin(), [](const Choice& wheel) {
        return Decision{wheel.decision.name, wheel.options.back()};
      });
      if (Result<Candidate> candidate = space_.sample(Sampler(fixed))) {
        addWheels(candidate->choices);
        if (seen_.insert(candidate->codeHash()).second) fresh.push_back(std::move(*candidate));
      }
      while (!wheels_.empty() && wheels_.back().options.size() == 1) wheels_.pop_back();
      isDone_ = wheels_.empty();
      if (!isDone_) wheels_.back().options.pop_back();
    }
    return fresh;
  }

  void exclude(const Fingerprint& fingerprint) override { seen_.insert(fingerprint.codeHash); }

 private:
  void addWheels(const std::vector<Choice>& choices) {
    for (size_t i = wheels_.size(); i < choices.size(); ++i) {
      Choice& wheel = wheels_.emplace_back(choices[i]);
      std::iter_swap(std::ranges::find(wheel.options, wheel.decision.value),
                     wheel.options.end() - 1);
    }
  }

  const SearchSpace& space_;
  std::vector<Choice> wheels_;  ///< The options that each has left, the current one last.
  std::unordered_set<std::string> seen_;
  bool isDone_ = false;
};

}  // namespace

std::unique_ptr<Strategy> makeGridSearch(const SearchSpace& space) {
  return std::make_unique<GridSearch>(space);
}

}  // namespace hone
