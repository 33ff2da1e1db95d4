#include "tuner/fleet/shard.h"

#include <numeric>

#include "compiler/support/text.h"
#include "search/space.h"

namespace hone {

std::optional<Shard> parseShard(const std::string& text) {
  const size_t slash = text.find('/');
  if (slash == std::string::npos) return std::nullopt;
  const std::optional<int64_t> number = parseInteger(text.substr(0, slash));
  const std::optional<int64_t> shards = parseInteger(text.substr(slash + 1));
  if (!number || !shards || *shards < 1 || *shards > kMostShards || *number < 0 ||
      *number > *shards)
    return std::nullopt;
  return Shard{static_cast<int>((*number + *shards - 1) % *shards), static_cast<int>(*shards)};
}

std::vector<int> balance(const std::vector<double>& costs, int shards) {
  std::vector<int> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int item) { return costs[item]; });
  std::vector<double> loads(std::min(shards, count(costs)));
  std::vector<int> owners(costs.size());
  for (const int item : order) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += costs[item];
    owners[item] = static_cast<int>(lightest - loads.begin());
  }
  return owners;
}

std::vector<int> numbersIn(const Shard& shard, const std::vector<int>& numbers,
                           const std::vector<Task>& tasks, const Target& target) {
  if (shard.count == 1) return numbers;
  std::vector<double> costs(numbers.size());
  std::ranges::transform(numbers, costs.begin(), [&](int number) {
    const SearchSpace space(*tasks[number].function, target);
    // In single precision, so that two machines' last bits do not decide.
    return static_cast<float>(tasks[number].weight *
                              space.defaultCandidate().features.estimatedCycles);
  });
  const std::vector<int> owners = balance(costs, shard.count);
  std::vector<int> chosen;
  for (int i = 0; i < count(numbers); ++i) {
    if (owners[i] == shard.index) chosen.push_back(numbers[i]);
  }
  return chosen;
}

}  // namespace hone
