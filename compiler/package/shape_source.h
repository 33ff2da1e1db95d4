// The C that checks the shapes of a run, and works out all that follows from them.
#pragma once

#include "compiler/plan/model_plan.h"

namespace hone {

/// Defines `bind_dimensions`, which all variants share, and `shape_error` for its statuses.
std::string shapeChecks(const Ranges& ranges, const Interface& interface);

/// Defines a function `name` that suits the `resolve` of a hone_plan.
std::string resolverSource(const std::string& name, const ModelPlan& plan);

}  // namespace hone
