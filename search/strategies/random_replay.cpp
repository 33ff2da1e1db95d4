#include "search/strategies/strategy.h"

namespace hone {
namespace {

class RandomReplay : public Strategy {
 public:
  RandomReplay(const SearchSpace& space, uint64_t seed) : space_(space), random_(seed) {}

  std::vector<Candidate> propose(int limit) override {
    constexpr int kMostDraws = 256;
    std::vector<Candidate> fresh;
    for (int draws = 0; count(fresh) < limit && draws < kMostDraws;) {
      std::vector<Sampler> samplers;
      for (int i = count(fresh); i < limit; ++i, ++draws)
        samplers.emplace_back(std::vector<Decision>(), random_.next(), 1);
      for (Candidate& candidate : sampleAll(space_, samplers)) {
        if (seen_.insert(candidate.codeHash()).second) fresh.push_back(std::move(candidate));
      }
    }
    return fresh;
  }

  void exclude(const Fingerprint& fingerprint) override { seen_.insert(fingerprint.codeHash); }

 private:
  const SearchSpace& space_;
  Random random_;
  std::unordered_set<std::string> seen_;
};

}  // namespace

std::unique_ptr<Strategy> makeRandomReplay(const SearchSpace& space, uint64_t seed) {
  return std::make_unique<RandomReplay>(space, seed);
}

}  // namespace hone
