#pragma once

#include "search/rules/sampler.h"

namespace hone {

/// A sampler whose decisions differ a little from `parent`'s, which must not be empty.
Sampler mutate(const std::vector<Choice>& parent, Random& random);

/// A sampler for each way to move one decision to an adjacent option.
std::vector<Sampler> neighboursOf(const std::vector<Choice>& centre);

}  // namespace hone
