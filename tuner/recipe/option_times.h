#pragma once

#include "tuner/recipe/evaluator.h"

namespace hone {

/// The mean seconds of each option in `samples`, from laps in which they all take turns. After two
/// laps, it begins none beyond `seconds`.
OptionTable timeOptions(Evaluator& evaluator, const std::vector<Layer>& layers,
                        const std::vector<int>& samples, double seconds);

/// The same for a model that cannot run here: from records where all of a layer's options have one,
/// and else from the estimate.
OptionTable recallOptions(const PreparedModel& fused, const std::vector<Layer>& layers,
                          const Point& run, Database& database);

}  // namespace hone
