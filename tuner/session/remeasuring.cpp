#include "tuner/session/remeasuring.h"

#include "compiler/support/files.h"
#include "compiler/support/json.h"
#include "tuner/measure/smoke_trial.h"

namespace hone {
namespace {

/// The target that has this identity in a database, if its code can be timed on `device`.
Target measurableTarget(const Target& stored, const Device& device) {
  // Through JSON, so that no stored text is taken for a flag or a path.
  const auto parse = [&](const std::vector<std::string>& features) {
    Json json{{"kind", "llvm"},
              {"mtriple", stored.triple},
              {"mcpu", stored.cpu},
              {"num-cores", stored.cores}};
    if (!features.empty()) json["mattr"] = features;
    if (stored.isC()) json = {{"kind", "c"}, {"mcpu", stored.cpu}, {"num-cores", stored.cores}};
    return parseTarget(printJson(json));
  };
  const Target plain = parse({});
  std::vector<std::string> changes;
  for (const std::string& feature : plain.features) {
    if (!stored.has(feature)) changes.push_back("-" + feature);
  }
  for (const std::string& feature : stored.features) {
    if (!plain.has(feature)) changes.push_back("+" + feature);
  }
  Target target = parse(changes);
  require(target.isSameAs(stored), "this hone does not know its features");
  requireMeasurable(target, device);
  return target;
}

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

void revalidateAll(const RevalidationPlan& plan) {
  requireFile(plan.database);
  Runner runner(plan.worker);
  const Device& device = runner.device();
  std::optional<Target> chosen;
  if (!plan.target.empty()) requireMeasurable(chosen.emplace(parseTarget(plan.target)), device);
  Database database(plan.database, Database::Mode::Write);
  database.setHomeHost(device.host);
  plan.onStart();
  for (const auto& [stored, workloads] : workOf(database, chosen)) {
    Result<Target> target =
        attempt([&] { return chosen ? *chosen : measurableTarget(stored, device); });
    if (!target) {
      plan.onSkipped(stored, count(workloads), target.reason());
      continue;
    }
    runSmokeTrial(*target, runner);
    TuningBench bench{*target, runner};
    for (const Workload& workload : workloads) {
      if (plan.isInterrupted()) break;
      plan.onTask(*target, workload, revalidate(workload, database, bench, plan.afresh));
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
    const Session own = session.grouped(findGrouping(session.fused(), {&database, 1}));
    return timer.build(own.model(), own.schedulesFrom({&database, 1}));
  };
  TimedBuild first = buildFrom(before);
  TimedBuild second = buildFrom(after);
  timer.time({&first, &second}, [] { return false; });
  return PairedTimes{first.whole, second.whole};
}

}  // namespace hone
