// The db commands that run code.
#include "compiler/support/json.h"
#include "compiler/support/text.h"
#include "tuner/cli/commands.h"
#include "tuner/report/overview.h"
#include "tuner/session/remeasuring.h"

namespace hone::cli {
namespace {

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

}  // namespace

void revalidateRecords(const DatabaseFlags& flags) {
  Json tasks = Json::array();
  int current = 0;
  int skipped = 0;
  int broken = 0;
  RevalidationSpec spec{.database = flags.database,
                        .target = flags.model.target,
                        .afresh = flags.all,
                        .worker = {.command = flags.runner, .onWarning = warn},
                        .onStart = catchInterrupts,
                        .isInterrupted = isInterrupted};
  spec.onSkipped = [&](const Target& stored, int number, const std::string& reason) {
    warn(fmt::format(
        "skipping {} tasks for {} ({}); --target llvm measures their winners for this machine",
        number, describe(stored), printable(reason)));
    skipped += number;
  };
  spec.onTask = [&](const Target& target, const Workload& workload, const Revalidation& result) {
    if (result.problem.empty() && result.measured == 0) {
      ++current;
      return;
    }
    broken += result.problem.empty() ? 0 : 1;
    if (!flags.json) printRevalidation(workload, result);
    tasks.push_back({{"name", workload.name},
                     {"workload", workload.key},
                     {"target", print(target)},
                     {"problem", result.problem},
                     {"measured", result.measured},
                     {"failed", result.failed},
                     {"speedup_before", result.speedupBefore},
                     {"speedup", result.speedup}});
  };
  revalidateAll(spec);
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
  const Session session = openSession(flags.model, {}).withRecipeFrom({&first, 1});
  const std::vector<Task>& tasks = session.tasks();
  const Coverage a = session.schedulesFrom({&first, 1});
  const Coverage b = session.schedulesFrom({&second, 1});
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
  std::optional<PairedTimes> times;
  const bool isGroupedAlike =
      session.withRecipeFrom({&second, 1}).recipe().choices == session.recipe().choices;
  if (!isGroupedAlike)
    note(
        "B groups the calls otherwise. The rows are A's tasks, but each build is timed with its "
        "own");
  if (!flags.noMeasure && (!changed.empty() || !isGroupedAlike))
    times = compareBuilds(session, first, second, {.command = flags.runner, .onWarning = warn});
  if (times) {
    json["measured"] = {{"a_ms", 1e3 * median(times->before)},
                        {"b_ms", 1e3 * median(times->after)},
                        {"speedup", median(times->speedups())}};
    if (!flags.json) printModelTimes(*times, "A", "B");
  }
  if (flags.json) fmt::print("{}\n", printJson(json));
}

}  // namespace hone::cli
