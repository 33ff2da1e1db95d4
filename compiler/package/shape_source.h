// The C that checks the shapes of a run, and works out all that follows from them.
#pragma once

#include "compiler/plan/model_plan.h"

namespace hone {

/// Defines the checks that all variants share, and `shape_error` for their statuses.
std::string shapeChecks(const Ranges& ranges, const ModelPlan& plan);

/// Defines the `resolve` and the `pass` of a hone_plan, with `number` after their names.
std::string resolverSource(int number, const ModelPlan& plan,
                           const std::vector<Dimension>& dimensions);

}  // namespace hone
