#include "compiler/support/text.h"
#include "compiler/support/wall_clock.h"
#include "database/entry_json.h"
#include "tuner/cli/commands.h"
#include "tuner/report/html_report.h"
#include "tuner/report/overview.h"

namespace hone::cli {
namespace {

Json statusJson(const Overview& overview, std::string_view state) {
  Json json{{"state", state}};
  json.update(toJson(overview.jobs[0]));
  for (const char* internal : {"type", "key", "finished"}) json.erase(internal);
  json["noisy"] = !overview.warningOfNoise().empty();
  json["sum_of_kernels_seconds"] = overview.seconds();
  for (int number = 0; number < count(overview.tasks); ++number) {
    const TaskOverview& task = overview.tasks[number];
    json["tasks"][number].update({{"name", task.workload.name},
                                  {"trials", task.trials()},
                                  {"failures", task.failures()},
                                  {"seconds", task.best ? Json(task.best->seconds) : Json()},
                                  {"speedup", task.best ? Json(task.best->speedup) : Json()}});
  }
  return json;
}

void printJob(const Overview& overview, std::string_view state) {
  const Job& job = overview.jobs[0];
  fmt::print("{} for {}: {} on {}{}\n", printable(job.model), describe(job.target), state,
             printable(job.host),
             job.stopCause.empty() ? "" : " (" + printable(job.stopCause) + ")");
  fmt::print("  started {}, last saved {} ago\n", printTime(job.started),
             printDuration(unixTime() - job.updated));
  fmt::print("  spent {} trials and {}; budget: {}\n", job.trials, printDuration(job.spentSeconds),
             describe(job.budget));
  fmt::print("  sum of kernels {:.3f} ms (from {:.3f})\n", 1e3 * overview.seconds(),
             1e3 * overview.untunedSeconds());
  if (job.tunedSeconds > 0)
    fmt::print("  whole model {:.3f} ms (from {:.3f})\n", 1e3 * job.tunedSeconds,
               1e3 * job.untunedSeconds);
  if (const std::string noise = overview.warningOfNoise(); !noise.empty())
    fmt::print("  {}\n", noise);
  if (state == "stopped") fmt::print("  the same hone tune command resumes it\n");
  fmt::print("  calls  trials  failed   best ms   gain  name\n");
  for (const TaskOverview& task : overview.tasks) {
    const std::string timing =
        task.best ? fmt::format("{:9.4f} {:5.2f}x", 1e3 * task.best->seconds, task.best->speedup)
                  : fmt::format("{:>9} {:>6}", "-", "-");
    fmt::print("{:7} {:7} {:7} {}  {}\n", task.weight, task.trials(), task.failures(), timing,
               printable(task.workload.name));
  }
}

}  // namespace

void printStatus(const DatabaseFlags& flags) {
  Database database(flags.database, Database::Mode::Read);
  const std::vector<Job> jobs = database.jobs();
  const auto latest = std::ranges::max_element(jobs, {}, &Job::updated);
  Json shown = Json::array();
  for (const Job& job : jobs) {
    const std::string_view state = stateOf(job, flags.database);
    if (!flags.all && state != "running" && &job != &*latest) continue;
    const Overview overview = overviewOf(database, job);
    shown.push_back(statusJson(overview, state));
    if (!flags.json) printJob(overview, state);
  }
  if (flags.json) return fmt::print("{}\n", printJson({{"jobs", shown}}));
  if (jobs.empty())
    fmt::print("No job has run in {}; hone db stats counts its records.\n", flags.database);
  if (shown.size() < jobs.size())
    fmt::print("--all shows {} more jobs.\n", jobs.size() - shown.size());
}

void writeReport(const DatabaseFlags& flags) {
  requireSeparateOutput(flags.output, {flags.database});
  requireNoDatabase(flags.output);
  Database database(flags.database, Database::Mode::Read);
  writeText(flags.output, htmlReport(database));
  fmt::print("Wrote {}\n", flags.output);
}

}  // namespace hone::cli
