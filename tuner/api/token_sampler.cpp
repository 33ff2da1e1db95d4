#include "tuner/api/token_sampler.h"

#include <cmath>
#include <numeric>
#include <random>

#include "compiler/support/arithmetic.h"
#include "compiler/support/error.h"

namespace hone::v1 {
namespace {

struct Chance {
  double weight = 0;
  int64_t token = 0;
};

bool isLikelier(const Chance& a, const Chance& b) {
  return std::pair(a.weight, b.token) > std::pair(b.weight, a.token);
}

double totalOf(const std::vector<Chance>& chances) {
  return std::transform_reduce(chances.begin(), chances.end(), 0.0, std::plus(),
                               std::mem_fn(&Chance::weight));
}

/// The fewest of the likeliest whose weights reach `share` of all.
void keepNucleus(std::vector<Chance>& chances, double share) {
  const double total = totalOf(chances);
  // Those below this weigh less together than what is left out, and need no sorting.
  const double least = (1 - share) * total / count(chances);
  std::erase_if(chances, [&](const Chance& chance) { return chance.weight < least; });
  std::ranges::sort(chances, isLikelier);
  auto end = chances.begin();
  for (double sum = 0; sum < share * total && end != chances.end(); ++end) sum += end->weight;
  chances.erase(end, chances.end());
}

}  // namespace

TokenSampler::TokenSampler(const GenerateOptions& options)
    : temperature_(options.temperature.value_or(options.topK > 0 || options.topP < 1 ? 1 : 0)),
      topK_(options.topK),
      topP_(options.topP),
      random_(options.seed ? *options.seed : std::random_device()()) {
  require(temperature_ >= 0 && std::isfinite(temperature_),
          "the temperature is {}; give 0 for the likeliest token, or more", temperature_);
  require(topK_ >= 0, "top-k is {}; give a number of tokens, or 0 for all", topK_);
  require(topP_ > 0 && topP_ <= 1, "top-p is {}; give a share above 0, up to 1", topP_);
}

int64_t TokenSampler::draw(std::span<const float> logits) {
  const auto best = std::ranges::max_element(logits);
  require(
      std::isfinite(*best) && std::ranges::none_of(logits, [](float x) { return std::isnan(x); }),
      ErrorKind::BadValue, "the model's logits are not finite; check its weights and the tokens");
  if (temperature_ == 0) return best - logits.begin();
  std::vector<Chance> chances;
  chances.reserve(logits.size());
  for (const float logit : logits) chances.push_back({logit, std::ssize(chances)});
  if (topK_ > 0 && topK_ < std::ssize(chances)) {
    std::ranges::partial_sort(chances, chances.begin() + topK_, isLikelier);
    chances.resize(topK_);
  }
  for (Chance& chance : chances) chance.weight = std::exp((chance.weight - *best) / temperature_);
  if (topP_ < 1) keepNucleus(chances, topP_);
  double left = random_.unit() * totalOf(chances);
  for (const auto& [weight, token] : chances) {
    left -= weight;
    if (left < 0) return token;
  }
  return best - logits.begin();
}

}  // namespace hone::v1
