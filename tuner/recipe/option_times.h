#pragma once

#include "tuner/recipe/evaluator.h"

namespace hone {

/// The mean seconds of each option in `samples`, from laps in which they all take turns. After two
/// laps, it begins none beyond `seconds`.
OptionTable timeOptions(Evaluator& evaluator, const std::vector<Layer>& layers,
                        const std::vector<int>& samples, double seconds);

}  // namespace hone
