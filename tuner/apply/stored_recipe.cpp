#include "tuner/apply/stored_recipe.h"

#include <set>

#include "compiler/passes/grouping_options.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"
#include "extract/tasks.h"

namespace hone {
namespace {

std::vector<ParetoFront> frontsIn(std::span<Database> databases, const std::string& structureKey) {
  std::vector<ParetoFront> fronts;
  for (Database& database : databases)
    std::ranges::move(database.fronts(structureKey), std::back_inserter(fronts));
  return fronts;
}

bool wasTimedFor(const ParetoFront& front, const Target& target) {
  return front.target.cpu == target.cpu && front.target.cores == target.cores &&
         front.target.hasRegistersOf(target);
}

/// Those that were measured on the samples of the latest job that proved anything.
std::vector<ParetoFront> latestEvidence(const PreparedModel& fused, const ErrorBudget& budget,
                                        std::span<Database> databases) {
  require(!databases.empty(), "no --tuning-records were given");
  const std::string where = databases.size() == 1 ? databases[0].path() : "each database";
  const ModelKeys keys = keysOf(fused.module);
  std::vector<ParetoFront> fronts = frontsIn(databases, keys.structure);
  std::erase_if(fronts, std::not_fn(&ParetoFront::hasBudget));
  require(!fronts.empty(), "{} has no plan for this model with these flags", where);
  const std::string_view otherFlag = fronts[0].budget.flag();
  std::erase_if(fronts, [&](const ParetoFront& front) {
    return front.budget.isDivergence != budget.isDivergence;
  });
  require(!fronts.empty(), "the plans in {} are for {}", where, otherFlag);
  std::erase_if(fronts, [&](const ParetoFront& front) { return front.keys != keys; });
  require(!fronts.empty(),
          "the plan in {} is for other weights. Its schedules still apply, but the error must be "
          "measured again",
          where);
  std::erase_if(fronts, [](const ParetoFront& front) {
    return front.isCutShort && count(front.points) == 1;
  });
  require(!fronts.empty(), "the job in {} was cut short before it had one", where);
  const std::string latest = std::ranges::max(fronts, {}, [](const ParetoFront& front) {
                               return std::pair(front.samples > 0, front.unixTime);
                             }).samplesKey;
  std::erase_if(fronts, [&](const ParetoFront& front) { return front.samplesKey != latest; });
  return fronts;
}

/// Any of the databases may have it, since its id is a hash.
std::string findRounding(const std::string& id, std::span<Database> databases) {
  for (Database& database : databases.first(databases.size() - 1)) {
    if (database.hasRounding(id)) return database.rounding(id);
  }
  return databases.back().rounding(id);
}

Recipe findArithmetic(const PreparedModel& fused, const ErrorBudget& budget,
                      std::span<Database> databases,
                      const std::function<void(const std::string&)>& onNote) {
  const std::vector<ParetoFront> fronts = latestEvidence(fused, budget, databases);
  const ParetoFront& front = *std::ranges::max_element(fronts, {}, [&](const ParetoFront& one) {
    return std::tuple(wasTimedFor(one, fused.target), !one.isCutShort,
                      std::min(one.budget.bound, budget.bound));
  });
  const ParetoPoint& point = front.pointFor(budget.bound);
  Recipe recipe = recipeAt(front, point);
  requireBuildable(recipe, fused.module.graph);
  for (const auto& [site, id] : front.roundingsOf(point))
    recipe.roundings[site] = findRounding(id, databases);
  if (!wasTimedFor(front, fused.target)) {
    onNote(fmt::format(
        "the plan's error holds for this target, but its times are from {} with {} cores; tuning "
        "here may find a faster one",
        quote(front.target.cpu), front.target.cores));
  }
  if (front.isCutShort) onNote("the plan's job was cut short; run it again for a faster plan");
  if (front.budget.bound < budget.bound) {
    onNote(fmt::format("the plan was tuned for {}; tuning for {:g} may find a faster one",
                       front.budget.describe(), budget.bound));
  }
  return recipe;
}

double shareWithRecords(const PreparedModel& model, std::span<Database> databases) {
  const std::vector<Task> tasks = tasksOf(model.module.graph);
  const auto hits = std::ranges::count_if(tasks, [&](const Task& task) {
    return std::ranges::any_of(databases, [&](Database& database) {
      return !database.best(task.workload.key, model.target, 1).empty();
    });
  });
  return tasks.empty() ? 1 : static_cast<double>(hits) / count(tasks);
}

std::vector<SiteChoices> groupingsToTry(const PreparedModel& ungrouped,
                                        const std::string& structureKey,
                                        std::span<Database> databases) {
  constexpr size_t kMostOfOneKind = 8;
  std::vector<ParetoFront> stored = frontsIn(databases, "");
  std::erase_if(stored, [&](const ParetoFront& front) {
    return !front.isGroupingTimed || !front.target.hasRegistersOf(ungrouped.target);
  });
  std::ranges::stable_partition(
      stored, [&](const ParetoFront& front) { return front.target.isSameAs(ungrouped.target); });
  std::set<std::string> sites;
  if (!stored.empty()) {
    for (const Regrouping& option : regroupingsOf(ungrouped.module.graph))
      sites.insert(option.site);
  }
  std::vector<SiteChoices> candidates;
  const auto add = [&](const SiteChoices& grouping, size_t most = SIZE_MAX) {
    if (candidates.size() < most && !contains(candidates, grouping)) candidates.push_back(grouping);
  };
  SiteChoices ofAllShards;
  for (ParetoFront& front : stored) {
    std::erase_if(front.grouping,
                  [&](const auto& choice) { return !sites.contains(choice.first); });
    if (front.keys.structure != structureKey) continue;
    add(front.grouping, kMostOfOneKind);
    ofAllShards.insert(front.grouping.begin(), front.grouping.end());
  }
  add(defaultGrouping(ungrouped));
  add({});
  add(ofAllShards);
  // Another model may have these sites too, as a copy with renamed inputs does.
  for (const ParetoFront& front : stored) add(front.grouping, 2 * kMostOfOneKind);
  return candidates;
}

}  // namespace

SiteChoices findGrouping(const PreparedModel& ungrouped, const std::string& structureKey,
                         std::span<Database> databases) {
  if (databases.empty() || !allowsRegrouping(ungrouped)) return defaultGrouping(ungrouped);
  const std::vector<SiteChoices> candidates = groupingsToTry(ungrouped, structureKey, databases);
  if (count(candidates) == 1) return {};
  SiteChoices best;
  double bestShare = -1;
  for (const SiteChoices& candidate : candidates) {
    // Another release may have stored an option that this one lacks.
    Result<double> share =
        attempt([&] { return shareWithRecords(withChoices(ungrouped, candidate), databases); });
    if (!share || *share <= bestShare) continue;
    best = candidate;
    bestShare = *share;
    if (bestShare == 1) break;
  }
  return best;
}

Recipe findRecipe(const PreparedModel& fused, const std::optional<ErrorBudget>& budget,
                  std::span<Database> databases,
                  const std::function<void(const std::string&)>& onNote) {
  Recipe recipe = budget ? findArithmetic(fused, *budget, databases, onNote) : Recipe();
  recipe.choices.merge(
      findGrouping(withChoices(fused, recipe.choices), structureKeyOf(fused.module), databases));
  return recipe;
}

}  // namespace hone
