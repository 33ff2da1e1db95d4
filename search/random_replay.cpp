#include <tbb/parallel_for.h>

#include "search/strategy.h"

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

  void observe(const Trace& /*trace*/, const std::string& codeHash,
               std::optional<double> /*seconds*/) override {
    seen_.insert(codeHash);
  }

 private:
  const SearchSpace& space_;
  Random random_;
  std::unordered_set<std::string> seen_;
};

}  // namespace

std::unique_ptr<Strategy> makeRandomReplay(const SearchSpace& space, uint64_t seed) {
  return std::make_unique<RandomReplay>(space, seed);
}

std::vector<Candidate> sampleAll(const SearchSpace& space, const std::vector<Sampler>& samplers) {
  std::vector<std::optional<Candidate>> slots(samplers.size());
  tbb::parallel_for(0, count(samplers), [&](int i) {
    if (Result<Candidate> sampled = space.sample(samplers[i])) slots[i] = std::move(*sampled);
  });
  std::vector<Candidate> candidates;
  for (std::optional<Candidate>& slot : slots) {
    if (slot) candidates.push_back(std::move(*slot));
  }
  return candidates;
}

}  // namespace hone
