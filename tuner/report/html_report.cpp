#include "tuner/report/html_report.h"

#include <filesystem>

#include "compiler/passes/arithmetic.h"
#include "compiler/support/text.h"
#include "compiler/support/wall_clock.h"
#include "extract/tasks.h"
#include "tuner/apply/recipe.h"
#include "tuner/apply/stored_trace.h"
#include "tuner/report/front_chart.h"
#include "tuner/report/front_summary.h"
#include "tuner/report/latency_chart.h"
#include "tuner/report/overview.h"

namespace hone {
namespace {

constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --faint: #8883; --accent: #2a7ad4; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; border-bottom: 2px solid var(--faint); }
h1, h2, summary { overflow-wrap: anywhere; }
a { color: var(--accent); text-decoration: none; }
.scroll, pre { overflow: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .6rem; border-bottom: 1px solid var(--faint); text-align: left; }
.n { text-align: right; white-space: nowrap; }
.bar { background: linear-gradient(90deg, #2a7ad455 var(--share), transparent 0); }
.warning { border-left: 4px solid #d9822b; padding-left: .7rem; }
pre { font-size: 12px; max-height: 32rem; padding: .6rem; background: #8881; }
summary { cursor: pointer; }
svg { width: 100%; font-size: 12px; fill: currentColor; }
.grid { stroke: var(--faint); }
.line { stroke: var(--accent); stroke-width: 2; fill: none; }
</style>
)";

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    if (letter == '\n') {
      html += letter;
    } else if (std::string_view("&<>\"'").find(letter) != std::string_view::npos) {
      html += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      html += printable({&letter, 1});
    }
  }
  return html;
}

std::string textCell(std::string_view text) { return "<td>" + escaped(text) + "</td>"; }

template <class... Args>
std::string numberCell(fmt::format_string<Args...> format, Args&&... args) {
  return R"(<td class="n">)" + fmt::format(format, std::forward<Args>(args)...) + "</td>";
}

/// A heading that starts with '#' is of a column of numbers.
std::string table(const std::vector<std::string>& headings, const std::vector<std::string>& rows) {
  std::string html = R"(<div class="scroll"><table><tr>)";
  for (const std::string& heading : headings) {
    html += heading.starts_with('#') ? R"(<th class="n">)" + heading.substr(1) : "<th>" + heading;
    html += "</th>";
  }
  return html + "</tr>\n<tr>" + join(rows, "</tr>\n<tr>") + "</tr></table></div>\n";
}

std::string jobsTable(const Overview& overview, const std::string& database) {
  std::vector<std::string> rows;
  for (const Job& job : overview.jobs) {
    const std::string cause = job.stopCause.empty() ? "" : ": " + job.stopCause;
    rows.push_back(
        textCell(printTime(job.started)) + textCell(job.host) +
        textCell(std::string(stateOf(job, database)) + cause) + textCell(describe(job.budget)) +
        numberCell("{}", printDuration(job.spentSeconds)) + numberCell("{}", job.trials) +
        (job.tunedSeconds > 0
             ? numberCell("{:.4g} &rarr; {:.4g}", 1e3 * job.untunedSeconds, 1e3 * job.tunedSeconds)
             : numberCell("")));
  }
  return table({"Started", "Host", "State", "Budget", "#Spent", "#Trials",
                "#Whole model, untuned &rarr; tuned ms"},
               rows);
}

/// The peak that a job measured on the host of `record`, or 0.
double peakFor(const Overview& overview, const Trial& record) {
  double peak = 0;
  for (const Job& job : overview.jobs)
    peak = job.host == record.provenance.host ? std::max(peak, job.peakFlops) : peak;
  return peak;
}

std::string tasksTable(const Overview& overview, const std::string& anchor) {
  const double total = overview.seconds();
  std::vector<std::string> rows;
  for (const TaskOverview& task : overview.tasks) {
    std::string row = fmt::format(R"(<td><a href="#{}-{}">{}</a></td>)", anchor, rows.size(),
                                  escaped(task.workload.name)) +
                      numberCell("{}", task.weight) + numberCell("{}", task.trials()) +
                      numberCell("{}", task.failures());
    if (!task.best) {
      rows.push_back(row + R"(<td colspan="5">no valid trial</td>)");
      continue;
    }
    const double rate = task.workload.flops / task.best->seconds;
    const double peak = peakFor(overview, *task.best);
    row += numberCell("{:.4f}", 1e3 * task.best->seconds) +
           numberCell("{:.2f}&times;", task.best->speedup);
    row += fmt::format(R"(<td class="n bar" style="--share:{0:.1f}%">{0:.1f}%</td>)",
                       100 * task.seconds() / total);
    rows.push_back(row + numberCell("{:.1f}", rate / 1e9) +
                   (peak > 0 ? numberCell("{:.0f}%", 100 * rate / peak) : numberCell("")));
  }
  return table({"Task", "#Calls", "#Trials", "#Failed", "#Best ms", "#Over default",
                "#Share of run time", "#GFLOP/s", "#Share of peak"},
               rows) +
         "<p>FLOPs are the direct algorithm's, so a Winograd kernel can exceed the peak.</p>\n";
}

std::string failuresTable(const Overview& overview) {
  std::map<Outcome, Tally> causes;
  std::map<Outcome, int> tasks;
  for (const TaskOverview& task : overview.tasks) {
    for (const Tally& tally : task.tallies) {
      if (tally.outcome == Outcome::Timed) continue;
      causes.try_emplace(tally.outcome, tally.outcome, 0, task.workload.name + ": " + tally.example)
          .first->second.trials += tally.trials;
      ++tasks[tally.outcome];
    }
  }
  std::vector<std::string> rows;
  rows.reserve(causes.size());
  for (const auto& [outcome, tally] : causes) {
    rows.push_back(textCell(nameOf(outcome)) + numberCell("{}", tally.trials) +
                   numberCell("{}", tasks[outcome]) + textCell(tally.example));
  }
  return rows.empty() ? "<p>No trial failed.</p>\n"
                      : table({"Cause", "#Trials", "#Tasks", "Example"}, rows);
}

std::string loopNestOf(const TaskOverview& task) {
  Result<std::string> nest = attempt([&] {
    // Loops depend on the trace alone, so any target will do.
    const SearchSpace space(*taskOf(task.workload).function, parseTarget("llvm"));
    return print(TraceReader(space).hinted(*task.best)->kernel);
  });
  return nest ? *nest : "It does not replay: " + nest.reason();
}

std::string schedules(const Overview& overview, const std::string& anchor) {
  std::string html;
  for (int number = 0; number < count(overview.tasks); ++number) {
    const TaskOverview& task = overview.tasks[number];
    if (!task.best) continue;
    const Provenance& made = task.best->provenance;
    html += fmt::format(
        R"(<details><summary>{}</summary><p id="{}-{}">Record {}, measured on {} at {} by hone {}.</p>)"
        "<h4>Trace</h4><pre>{}</pre><h4>Loop nest</h4><pre>{}</pre></details>\n",
        escaped(task.workload.name), anchor, number, escaped(task.best->id), escaped(made.host),
        printTime(made.unixTime), escaped(made.honeVersion), escaped(task.best->trace),
        escaped(loopNestOf(task)));
  }
  return html;
}

std::string section(Overview overview, const std::string& anchor, const std::string& database) {
  std::ranges::stable_sort(overview.tasks, std::greater(), &TaskOverview::seconds);
  std::string html = fmt::format(
      "<h2>{} on {}</h2>\n<p>The kernels of {} tasks add up to <b>{:.4g} ms</b>, from {:.4g} ms "
      "with "
      "the default schedules.</p>\n",
      overview.jobs.empty() ? "Tasks without a job" : escaped(overview.jobs.back().model),
      escaped(describe(overview.target)), overview.tasks.size(), 1e3 * overview.seconds(),
      1e3 * overview.untunedSeconds());
  if (!overview.jobs.empty()) {
    if (const std::string noise = overview.warningOfNoise(); !noise.empty())
      html += fmt::format(R"(<p class="warning">In the latest job, {}.</p>)", noise);
    const std::string chart = latencyChart(overview.jobs);
    html += "<h3>Latency against tuning time</h3>\n" +
            (chart.empty() ? "<p>No job has measured every task yet.</p>\n" : chart) +
            jobsTable(overview, database);
  }
  return html + "<h3>Tasks</h3>\n" + tasksTable(overview, anchor) + "<h3>Failures by cause</h3>\n" +
         failuresTable(overview) + "<h3>Best schedules</h3>\n" + schedules(overview, anchor);
}

std::string frontSection(const ParetoFront& front) {
  const ParetoPoint& chosen = front.pointFor(front.budget.bound);
  std::string html = fmt::format(
      "<h2>{} on {}, within {}</h2>\n<p>{} Of the samples, {} were held out of the "
      "choice. It was measured on {} at {}.</p>\n",
      escaped(front.model), escaped(describe(front.target)), front.budget.describe(),
      escaped(describe(recipeAt(front, chosen))), front.heldOut, escaped(front.host),
      printTime(front.unixTime));
  if (front.isCutShort) html += "<p class=\"warning\">Its job was cut short.</p>\n";
  if (front.layers.empty()) return html;
  std::vector<std::string> plans;
  plans.reserve(front.points.size());
  for (const ParetoPoint& point : front.points) {
    plans.push_back(numberCell("{:.2e}", point.leastBudget) + numberCell("{:.2e}", point.error) +
                    numberCell("{:.1f}", megabytesOf(point)) +
                    numberCell("{:.4g}", 1e3 * point.seconds) +
                    numberCell("{:.2f}&times;", front.speedupOf(point)) +
                    textCell(describeArithmetic(recipeAt(front, point).choices)));
  }
  std::vector<std::string> layers;
  for (const PlanLayer& layer : front.layers) {
    const std::string& option = chosen.options[layers.size()];
    layers.push_back(textCell(layer.site) + textCell(layer.name) + textCell(option) +
                     textCell(option == kExactArithmetic ? whyExact(layer) : ""));
  }
  return html + "<h3>What each budget gives</h3>\n" + frontChart(front) +
         table({"#From budget", front.budget.isDivergence ? "#Divergence" : "#Error", "#MB",
                "#Kernels, ms", "#Over float32", "Plan"},
               plans) +
         "<h3>Arithmetic of each layer</h3>\n" +
         table({"Layer", "Task", "Arithmetic", "Why"}, layers);
}

/// The latest front of each model, target and budget.
std::string frontSections(Database& database) {
  std::string html;
  std::vector<ParetoFront> shown;
  for (const ParetoFront& front : database.fronts()) {
    const auto isAlike = [&](const ParetoFront& other) {
      return other.keys == front.keys && other.target.isSameAs(front.target) &&
             other.budget == front.budget;
    };
    if (front.hasBudget() && std::ranges::none_of(shown, isAlike))
      html += frontSection(shown.emplace_back(front));
  }
  return html;
}

}  // namespace

std::string htmlReport(Database& database) {
  std::string html =
      kHead + fmt::format("<title>hone: {0}</title></head><body>\n<h1>Tuning report for {0}</h1>\n",
                          escaped(std::filesystem::path(database.path()).filename().string()));
  html += frontSections(database);
  int number = 0;
  for (Overview& overview : overviewsOf(database))
    html += section(std::move(overview), fmt::format("task-{}", number++), database.path());
  if (number == 0) html += "<p>It holds no trials yet.</p>\n";
  return html + "</body></html>\n";
}

}  // namespace hone
