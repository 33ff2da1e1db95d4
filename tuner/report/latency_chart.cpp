#include "tuner/report/latency_chart.h"

#include <fmt/core.h>

#include <cmath>

#include "compiler/support/wall_clock.h"
#include "tuner/report/chart.h"

namespace hone {
namespace {

bool isPlausible(double seconds) { return seconds > 1e-12 && seconds < 1e9; }

/// A line for each job, since the jobs of different hosts do not join up.
std::vector<std::vector<Milestone>> linesOf(const std::vector<Job>& jobs) {
  std::vector<std::vector<Milestone>> lines;
  double offset = 0;
  for (const Job& job : jobs) {
    if (!isPlausible(job.spentSeconds)) continue;
    std::vector<Milestone> line;
    for (const auto& [spent, model] : job.milestones) {
      if (isPlausible(model) && isPlausible(spent) && spent <= job.spentSeconds)
        line.push_back({offset + spent, model});
    }
    offset += job.spentSeconds;
    if (line.empty()) continue;
    line.push_back({offset, line.back().modelSeconds});
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace

std::string latencyChart(const std::vector<Job>& jobs) {
  const std::vector<std::vector<Milestone>> lines = linesOf(jobs);
  if (lines.empty()) return "";
  double lowest = HUGE_VAL;
  double highest = 0;
  for (const std::vector<Milestone>& line : lines) {
    for (const Milestone& point : line) {
      lowest = std::min(lowest, point.modelSeconds);
      highest = std::max(highest, point.modelSeconds);
    }
  }
  const double end = lines.back().back().spentSeconds;
  const double unit = end > 7200 ? 3600 : end > 180 ? 60 : 1;
  const Chart chart{Scale(0, end / unit), Scale(0.98e3 * lowest, 1.02e3 * highest)};
  std::string paths;
  for (const std::vector<Milestone>& line : lines) {
    paths += fmt::format(R"(<path class="line" d="M{:.1f} {:.1f})",
                         chart.x(line[0].spentSeconds / unit), chart.y(1e3 * line[0].modelSeconds));
    for (const auto& [spent, model] : line)
      paths += fmt::format("H{:.1f}V{:.1f}", chart.x(spent / unit), chart.y(1e3 * model));
    paths += R"("/>)";
  }
  const std::string unitName = unit == 1 ? "seconds" : unit == 60 ? "minutes" : "hours";
  return chart.draw(
      fmt::format("Sum of kernels over {} of tuning", printDuration(end)),
      "tuning time, " + unitName, [](double time) { return fmt::format("{:.4g}", time); }, paths);
}

}  // namespace hone
