#include "tuner/session/remeasuring.h"

#include "compiler/support/files.h"
#include "tuner/measure/smoke_trial.h"

namespace hone {
namespace {

using WorkByTarget = std::vector<std::pair<Target, std::vector<Workload>>>;

/// Each workload with a winner, under its own target or else under `chosen`.
WorkByTarget workOf(Database& database, const std::optional<Target>& chosen) {
  WorkByTarget work;
  for (const StoredTask& stored : database.tasks()) {
    if (!stored.hasWinner) continue;
    const Target& target = chosen ? *chosen : stored.target;
    auto found =
        std::ranges::find_if(work, [&](const auto& one) { return one.first.isSameAs(target); });
    if (found == work.end()) found = work.insert(found, {target, {}});
    if (found->second.empty() || found->second.back().key != stored.workload.key)
      found->second.push_back(stored.workload);
  }
  return work;
}

}  // namespace

void revalidateAll(const RevalidationSpec& spec) {
  requireFile(spec.database);
  Runner runner(spec.worker);
  const Device& device = runner.device();
  std::optional<Target> chosen;
  if (!spec.target.empty()) requireMeasurable(chosen.emplace(parseTarget(spec.target)), device);
  Database database(spec.database, Database::Mode::Write);
  database.setHomeHost(device.host);
  spec.onStart();
  for (const auto& [stored, workloads] : workOf(database, chosen)) {
    Result<Target> target = attempt([&] {
      Target resolved = chosen ? *chosen : resolveStored(stored);
      requireMeasurable(resolved, device);
      return resolved;
    });
    if (!target) {
      spec.onSkipped(stored, count(workloads), target.reason());
      continue;
    }
    runSmokeTrial(*target, runner);
    TuningBench bench{*target, runner};
    for (const Workload& workload : workloads) {
      if (spec.isInterrupted()) break;
      spec.onTask(*target, workload, revalidate(workload, database, bench, spec.afresh));
    }
  }
}

std::optional<PairedTimes> compareBuilds(const Session& session, Database& before, Database& after,
                                         const WorkerOptions& worker) {
  const Device device = worker.command.empty() ? thisMachine() : Runner(worker).device();
  if (!worker.command.empty()) requireMeasurable(session.target(), device);
  if (!ModelTimer::canTime(session.model(), device)) return std::nullopt;
  ModelTimer timer(worker);
  const auto buildFrom = [&](Database& database) {
    const Session own = session.withRecipeFrom({&database, 1});
    return timer.build(own.model(), own.schedulesFrom({&database, 1}));
  };
  TimedBuild first = buildFrom(before);
  TimedBuild second = buildFrom(after);
  timer.time({&first, &second}, [] { return false; });
  return PairedTimes{first.whole, second.whole};
}

}  // namespace hone
