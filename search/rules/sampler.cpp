#include "search/rules/sampler.h"

#include <algorithm>
#include <cmath>

namespace hone {

bool dividesWork(const Decision& decision) {
  const std::string_view what =
      std::string_view(decision.name).substr(decision.name.rfind('.') + 1);
  return what.starts_with("blocks") || what == "shares" || what == kThreadsByRows;
}

int64_t Sampler::choose(const std::string& name, std::vector<int64_t> options, int64_t preferred,
                        bool isForm) {
  std::ranges::sort(options);
  options.erase(std::unique(options.begin(), options.end()), options.end());
  invariant(!options.empty(), "a decision has no options");
  if (options.size() == 1) return options[0];
  if (const auto fixed = std::ranges::find(fixed_, name, &Decision::name); fixed != fixed_.end()) {
    preferred = fixed->value;
  } else if (random_.chance(exploration_)) {
    preferred = random_.pick(options);
  }
  const int64_t value = *std::ranges::min_element(options, {}, [&](int64_t option) {
    return std::abs(static_cast<double>(option) - static_cast<double>(preferred));
  });
  choices_.push_back({{name, value}, std::move(options), isForm});
  return value;
}

}  // namespace hone
