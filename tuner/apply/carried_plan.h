#pragma once

#include "tuner/apply/recipe.h"

namespace hone {

/// The arithmetic of a recipe for `measured`, given to the same layers of `other`. Those are one
/// model, fused under other ranges. A layer that has no counterpart or lacks the option stays
/// exact.
Recipe carryPlan(const Recipe& recipe, const Graph& measured, const Graph& other);

}  // namespace hone
