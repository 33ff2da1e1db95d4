#pragma once

#include "tuner/recipe/evaluator.h"

namespace hone {

struct OptionTimes {
  OptionTable steps;  ///< As in an Observation.
  OptionTable runs;
};

/// The mean seconds of each option in `samples`, from laps in which they all take turns. After two
/// laps, it begins none beyond `seconds`.
OptionTimes timeOptions(Evaluator& evaluator, const std::vector<Layer>& layers,
                        const std::vector<int>& samples, double seconds);

}  // namespace hone
