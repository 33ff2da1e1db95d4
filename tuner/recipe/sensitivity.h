#pragma once

#include "tuner/recipe/evaluator.h"

namespace hone {

/// For each option of the `chosen` ones among all `layers`, the variance that it alone
/// gives the model's result in the probed runs of a sample. A layer whose error does not
/// show there has an empty row.
///
/// To run the model for each option would take too long. So one run compares all options at their
/// own results, and only the coarsest of each layer goes through the model, which shows how much
/// that magnifies an error from there. Where `runs` are too few for that, neighbours of one kind
/// share one.
OptionTable variancesOn(Evaluator& evaluator, int sample, const std::vector<PlanLayer>& layers,
                        const std::vector<int>& chosen, int runs);

}  // namespace hone
