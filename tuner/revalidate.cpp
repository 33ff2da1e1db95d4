#include "tuner/revalidate.h"

#include <set>

namespace hone {
namespace {

bool isCurrent(const Workload& workload, TuningBench& bench) {
  const std::vector<Trial> winners =
      bench.database.best(workload.key, bench.target, Database::kAll);
  if (winners.empty() || !bench.database.isFromHome(winners[0])) return false;
  std::set<std::string> measuredHere;
  bench.database.forEachTrial(workload.key, bench.target, [&](const Trial& trial) {
    if (bench.database.isFromHome(trial)) measuredHere.insert(trial.codeHash);
  });
  return std::ranges::all_of(
      winners, [&](const Trial& winner) { return measuredHere.contains(winner.codeHash); });
}

Revalidation measureAgain(const Workload& workload, TuningBench& bench, bool afresh) {
  Database& database = bench.database;
  const std::vector<Trial> before = database.best(workload.key, bench.target, Database::kAll);
  const Task task = taskOf(workload);
  TaskTuner tuner(task, bench, makeEvolutionarySearch, 0);
  std::vector<Trial> trials = tuner.start({.afresh = afresh, .withSeeds = false});
  while (tuner.hasLeads())
    std::ranges::move(tuner.followLeads(kRoundTrials), std::back_inserter(trials));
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
          .failed =
              static_cast<int>(std::ranges::count_if(trials, isFailure)) + count(tuner.warnings()),
          .speedupBefore = before.empty() ? 1 : before[0].speedup,
          .speedup = tuner.incumbent()->speedup};
}

}  // namespace

Revalidation revalidate(const Workload& workload, TuningBench& bench, bool afresh) {
  if (!afresh && isCurrent(workload, bench)) return {};
  Result<Revalidation> result = attempt([&] { return measureAgain(workload, bench, afresh); });
  return result ? *result : Revalidation{result.reason()};
}

}  // namespace hone
