// Which stored recipe a model is built with.
#pragma once

#include <span>

#include "database/database.h"
#include "tuner/apply/recipe.h"

namespace hone {

/// The fastest arithmetic that the latest evidence shows to be within the budget, if there is
/// one, and then findGrouping(). Fails with why there is no evidence.
Recipe findRecipe(const PreparedModel& fused, const std::optional<ErrorBudget>& budget,
                  std::span<Database> databases,
                  const std::function<void(const std::string&)>& onNote);

/// For `ungrouped`, which has its arithmetic, the grouping whose tasks have the largest share of
/// records. Of equals, one that is stored under `structureKey` comes first, and the latest of
/// those.
SiteChoices findGrouping(const PreparedModel& ungrouped, const std::string& structureKey,
                         std::span<Database> databases);

}  // namespace hone
