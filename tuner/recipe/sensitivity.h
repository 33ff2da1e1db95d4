#pragma once

#include "tuner/recipe/evaluator.h"

namespace hone {

/// For each option of the `chosen` ones among all `layers`, the square of the error that it alone
/// gives the model's result on a sample. A layer whose error does not show there has an empty row.
///
/// To run the model for each option would take too long. So one run compares all options at their
/// own results, and only the coarsest of each layer goes through the model, which shows how much
/// that magnifies an error from there. Where `runs` are too few for that, neighbours share one.
OptionTable variancesOn(Evaluator& evaluator, int sample, int layers,
                        const std::vector<int>& chosen, int runs);

}  // namespace hone
