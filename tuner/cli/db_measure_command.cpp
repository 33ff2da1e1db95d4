// The db commands that run code.
#include "compiler/support/files.h"
#include "compiler/support/json.h"
#include "compiler/support/text.h"
#include "tuner/cli/commands.h"
#include "tuner/model_timer.h"
#include "tuner/report/overview.h"
#include "tuner/revalidate.h"
#include "tuner/smoke_trial.h"

namespace hone::cli {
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

void printRevalidation(const Workload& workload, const Revalidation& result) {
  if (!result.problem.empty()) return warn(printable(workload.name + ": " + result.problem));
  fmt::print("{:3} measured {:3} failed  {:5.2f}x -> {:5.2f}x  {}\n", result.measured,
             result.failed, result.speedupBefore, result.speedup, printable(workload.name));
  std::fflush(stdout);
}

/// A task's milliseconds in the model with each of two coverages. Seconds from different jobs do
/// not compare, so both speed-ups are applied to one time of the default schedule.
std::pair<double, double> estimateMilliseconds(const AppliedTask& a, const AppliedTask& b) {
  const AppliedTask& known = a.isExact() ? a : b;
  if (!known.isExact()) return {0, 0};
  const double untuned = 1e3 * known.task.weight * known.record->seconds * known.record->speedup;
  const auto speedupOf = [](const AppliedTask& one) {
    return one.isExact() ? one.record->speedup : 1;
  };
  return {untuned / speedupOf(a), untuned / speedupOf(a.trace.steps == b.trace.steps ? a : b)};
}

/// A runner that was asked for must suit the target.
bool canTimeWith(const WorkerOptions& worker, const PreparedModel& model) {
  const Device device = worker.command.empty() ? thisMachine() : Runner(worker).device();
  if (!worker.command.empty()) requireMeasurable(model.target, device);
  return ModelTimer::canTime(model, device);
}

}  // namespace

void revalidateRecords(const DatabaseFlags& flags) {
  requireFile(flags.database);
  Runner runner({.command = flags.runner, .onWarning = warn});
  const Device& device = runner.device();
  std::optional<Target> chosen;
  if (!flags.model.target.empty())
    requireMeasurable(chosen.emplace(parseTarget(flags.model.target)), device);
  Database database(flags.database, Database::Mode::Write);
  database.setHomeHost(device.host);
  catchInterrupts();
  Json tasks = Json::array();
  int current = 0;
  int skipped = 0;
  int broken = 0;
  for (const auto& [stored, workloads] : workOf(database, chosen)) {
    Result<Target> target =
        attempt([&] { return chosen ? *chosen : measurableTarget(stored, device); });
    if (!target) {
      warn(fmt::format(
          "skipping {} tasks for {} ({}); --target llvm measures their winners for this machine",
          workloads.size(), describe(stored), printable(target.reason())));
      skipped += count(workloads);
      continue;
    }
    runSmokeTrial(*target, runner);
    TuningBench bench{*target, database, CostModel(), runner};
    for (const Workload& workload : workloads) {
      if (isInterrupted()) break;
      const Revalidation result = revalidate(workload, bench, flags.all);
      if (result.problem.empty() && result.measured == 0) {
        ++current;
        continue;
      }
      broken += result.problem.empty() ? 0 : 1;
      if (!flags.json) printRevalidation(workload, result);
      tasks.push_back({{"name", workload.name},
                       {"workload", workload.key},
                       {"target", print(*target)},
                       {"problem", result.problem},
                       {"measured", result.measured},
                       {"failed", result.failed},
                       {"speedup_before", result.speedupBefore},
                       {"speedup", result.speedup}});
    }
  }
  const int done = count(tasks) - broken;
  if (flags.json) {
    fmt::print("{}\n", printJson({{"revalidated", done},
                                  {"current", current},
                                  {"skipped", skipped},
                                  {"interrupted", isInterrupted()},
                                  {"tasks", tasks}}));
  } else {
    fmt::print("{} tasks revalidated, {} skipped, {} current already{}\n", done, skipped, current,
               isInterrupted() ? "; interrupted"
               : current > 0   ? " (--all measures those too)"
                               : "");
  }
  require(broken == 0, "{}: {} tasks could not be measured; tune their models again",
          flags.database, broken);
}

void diffRecords(const DatabaseFlags& flags) {
  Database first(flags.sources.at(0), Database::Mode::Read);
  Database second(flags.sources.at(1), Database::Mode::Read);
  const PreparedModel model = prepareModel(flags.model, {});
  const std::vector<Task> tasks = tasksOf(model.module.graph);
  const Coverage a = applyBest(tasks, model.target, model.context, {&first, 1});
  const Coverage b = applyBest(tasks, model.target, model.context, {&second, 1});
  if (!flags.json) fmt::print("     A ms      B ms    change  task\n");
  Json changed = Json::array();
  std::pair<double, double> total{0, 0};
  int unknown = 0;
  for (int number = 0; number < count(tasks); ++number) {
    const AppliedTask& before = a.tasks[number];
    const AppliedTask& after = b.tasks[number];
    const auto [from, to] = estimateMilliseconds(before, after);
    total = {total.first + from, total.second + to};
    unknown += from == 0 ? 1 : 0;
    if (before.trace.steps == after.trace.steps) continue;
    const std::string& name = tasks[number].workload.name;
    const std::string_view was = nameOf(before.match);
    const std::string_view is = nameOf(after.match);
    changed.push_back({{"name", name}, {"a", was}, {"b", is}, {"a_ms", from}, {"b_ms", to}});
    if (!flags.json)
      fmt::print("{:9.4f} {:9.4f} {:+9.4f}  {} ({} -> {})\n", from, to, to - from, name, was, is);
  }
  Json json{{"a_ms", total.first},
            {"b_ms", total.second},
            {"change_ms", total.second - total.first},
            {"tasks_without_records", unknown},
            {"changed", changed}};
  if (!flags.json) {
    fmt::print(
        "{:9.4f} {:9.4f} {:+9.4f}  the model, by the records: {} of {} tasks change, and {} have "
        "no record\n",
        total.first, total.second, total.second - total.first, changed.size(), tasks.size(),
        unknown);
  }
  const WorkerOptions worker{.command = flags.runner, .onWarning = warn};
  if (!flags.noMeasure && !changed.empty() && canTimeWith(worker, model)) {
    const PairedTimes times = ModelTimer(model, a, worker).compare(b, [] { return false; }).whole;
    json["measured"] = {{"a_ms", 1e3 * median(times.before)},
                        {"b_ms", 1e3 * median(times.after)},
                        {"speedup", median(times.speedups())}};
    if (!flags.json) printModelTimes(times, "A", "B");
  }
  if (flags.json) fmt::print("{}\n", printJson(json));
}

}  // namespace hone::cli
