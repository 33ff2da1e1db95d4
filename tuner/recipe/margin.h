#pragma once

#include <vector>

namespace hone {

/// The least budget that a recipe serves, from its error in each run of each sample. Of 100 further
/// inputs like those, about 99 should stay within 1.25 times that.
double leastBudgetFor(const std::vector<std::vector<double>>& errors);

}  // namespace hone
