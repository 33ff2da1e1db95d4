#pragma once

#include "search/rules/sampler.h"

namespace hone {

/// A sampler whose decisions differ a little from `parent`'s, which must not be empty.
std::vector<Decision> mutate(const std::vector<Choice>& parent, Random& random);

/// For each other value of each form decision, that value and the form decisions before it.
std::vector<Sampler> otherFormsOf(const std::vector<Choice>& choices);

/// A sampler for each way to move one decision to an adjacent option.
std::vector<Sampler> neighboursOf(const std::vector<Choice>& centre);

}  // namespace hone
