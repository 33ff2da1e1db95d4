// What a build chooses for a model as a whole: the arithmetic of each layer, and how its calls are
// grouped. `fused` is a model without any such choices.
#pragma once

#include "compiler/driver/build_config.h"
#include "database/records.h"

namespace hone {

/// What a recipe did on samples. It holds on any CPU, but only for one set of weights.
struct Evidence {
  ModelKeys keys;
  double error = 0;
  double leastBudget = 0;
  int64_t samples = 0;
  double speedup = 1;         ///< Of its kernels over those of float32, where it was measured.
  bool isDivergence = false;  ///< The measure of its error and its budget.
};

struct Recipe {
  SiteChoices choices;
  std::optional<Evidence> evidence;  ///< Without any, it only groups.
  /// By site, the corrections of weights that samples have helped to round.
  std::map<std::string, std::string> roundings;

  SiteChoices arithmetic() const;
  SiteChoices grouping() const;
};

ModelKeys keysOf(const IrModule& fused);
std::string structureKeyOf(const IrModule& fused);

/// The arithmetic of a point, without its roundings.
Recipe recipeAt(const ParetoFront& front, const ParetoPoint& point);

/// Fails unless each layer can have just the arithmetic that was measured.
void requireBuildable(const Recipe& recipe, const Graph& fused);

/// Fails unless the model can have this budget.
void checkErrorBudget(const ErrorBudget& budget, const PreparedModel& model);

/// Whether the options of the passes let a grouping be chosen.
bool allowsRegrouping(const PreparedModel& model);

/// That of a build without records.
SiteChoices defaultGrouping(const PreparedModel& ungrouped);

PreparedModel withChoices(PreparedModel fused, SiteChoices choices,
                          decltype(PassContext::observer) onPass = {});

PreparedModel withRecipe(PreparedModel fused, const Recipe& recipe,
                         decltype(PassContext::observer) onPass = {});

/// As "30 layers in int16, 2 in int8".
std::string describeArithmetic(const SiteChoices& arithmetic);
/// As "2 sites chained, 1 merged3".
std::string describeGrouping(const SiteChoices& grouping);
/// One sentence on the arithmetic and its error. It needs evidence.
std::string describe(const Recipe& recipe);

}  // namespace hone
