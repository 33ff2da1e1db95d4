#pragma once

#include <vector>

#include "tuner/recipe/divergence.h"

namespace hone {

/// The least budget that a recipe serves, from its error in each run of each sample. Of 100 further
/// inputs like those, about 99 should stay within 1.25 times that.
double leastBudgetFor(const std::vector<std::vector<double>>& errors);

/// The same for a divergence. The mean over many further inputs like the samples should exceed that
/// in about 1 of 40 jobs.
double leastDivergenceFor(const std::vector<Divergence>& samples);

}  // namespace hone
