#include "tuner/task/revalidate.h"

#include <set>

namespace hone {
namespace {

bool isCurrent(const Workload& workload, Database& database, const Target& target) {
  const std::vector<Trial> winners = database.best(workload.key, target, Database::kAll);
  if (database.bestFromHome(workload.key, target, 1).empty()) return false;
  std::set<std::string> measuredHere;
  database.forEachTrial(workload.key, target, [&](const Trial& trial) {
    if (database.isFromHome(trial)) measuredHere.insert(trial.codeHash);
  });
  return std::ranges::all_of(
      winners, [&](const Trial& winner) { return measuredHere.contains(winner.codeHash); });
}

Revalidation measureAgain(const Workload& workload, Database& database, TuningBench& bench,
                          bool afresh) {
  const std::vector<Trial> before = database.best(workload.key, bench.target, Database::kAll);
  const Task task = taskOf(workload);
  Opening opening = openTask(database, task, bench.target, {.afresh = afresh, .withSeeds = false},
                             [](const Trial&) {});
  TaskTuner tuner({task}, bench);
  Answer started = tuner.start(opening.ownRecords);
  std::ranges::move(started.refusals, std::back_inserter(opening.refusals));
  const int refused = count(settle(opening.refusals, database, task.workload, bench.target));
  std::vector<Trial> trials = std::move(started.trials);
  while (!opening.leads.empty()) {
    const std::vector<Lead> leads = takeLeads(opening.leads, kRoundTrials);
    std::ranges::move(tuner.measure(proposalsOf(leads)), std::back_inserter(trials));
    creditLeads(leads, trials, tuner.incumbent().has_value(), database, task.workload,
                bench.target);
  }
  database.transaction([&] {
    database.add(task.workload, bench.target, trials);
    for (const Trial& old : before) {
      if (afresh && tuner.incumbent() && database.isFromHome(old))
        database.revoke(workload.key, bench.target, old.id, "measured again");
    }
  });
  if (!tuner.incumbent()) fail("no schedule was valid: {}", trials.at(0).detail);
  const auto isFailure = [](const Trial& trial) { return trial.outcome != Outcome::Timed; };
  return {.measured = count(trials),
          .failed = static_cast<int>(std::ranges::count_if(trials, isFailure)) + refused,
          .speedupBefore = before.empty() ? 1 : before[0].speedup,
          .speedup = tuner.incumbent()->speedup};
}

}  // namespace

Revalidation revalidate(const Workload& workload, Database& database, TuningBench& bench,
                        bool afresh) {
  if (!afresh && isCurrent(workload, database, bench.target)) return {};
  Result<Revalidation> result =
      attempt([&] { return measureAgain(workload, database, bench, afresh); });
  return result ? *result : Revalidation{result.reason()};
}

}  // namespace hone
