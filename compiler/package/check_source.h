#pragma once

#include "compiler/plan/model_plan.h"

// The C code of a plan's checks of indices. Each check that fails has a status of its own.
namespace hone {

/// Defines the symbol of each check.
std::string checkFunctions(const ModelPlan& plan);

/// Defines `check_error(status)`, which gives a check's message, or NULL for any other status.
std::string checkMessages(const ModelPlan& plan);

/// The statuses as a comment, for firmware, which holds no messages.
std::string checkStatuses(const ModelPlan& plan);

/// In octal, so that nothing in a name from the model can be taken for code.
std::string stringLiteral(const std::string& text);

}  // namespace hone
