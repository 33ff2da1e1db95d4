#include "tuner/report/latency_chart.h"

#include <fmt/core.h>

#include <cmath>

#include "compiler/support/wall_clock.h"

namespace hone {
namespace {

constexpr double kLeft = 72;
constexpr double kRight = 880;
constexpr double kTop = 12;
constexpr double kBottom = 220;

/// Round values that span a range.
struct Scale {
  Scale(double lowest, double highest) {
    const double rough = (highest - lowest) / 5;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
    first = std::floor(lowest / step) * step;
    steps = static_cast<int>(std::ceil((highest - first) / step));
  }

  double valueAt(int tick) const { return first + tick * step; }
  double shareOf(double value) const { return (value - first) / (steps * step); }

  double first = 0;
  double step = 1;
  int steps = 1;
};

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
  const Scale time(0, end / unit);
  const Scale latency(0.98e3 * lowest, 1.02e3 * highest);
  const auto x = [&](double units) { return kLeft + (kRight - kLeft) * time.shareOf(units); };
  const auto y = [&](double ms) { return kBottom - (kBottom - kTop) * latency.shareOf(ms); };

  std::string svg = fmt::format(
      R"(<svg viewBox="0 0 900 266" role="img" aria-label="Sum of kernels over {} of tuning">)",
      printDuration(end));
  for (int tick = 0; tick <= latency.steps; ++tick) {
    svg += fmt::format(R"(<path class="grid" d="M{0} {2:.1f}H{1}"/>)"
                       R"(<text x="{3}" y="{2:.1f}" dy="4" text-anchor="end">{4:.4g}</text>)",
                       kLeft, kRight, y(latency.valueAt(tick)), kLeft - 8, latency.valueAt(tick));
  }
  for (int tick = 0; tick <= time.steps; ++tick) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.4g}</text>)",
                       x(time.valueAt(tick)), kBottom + 20, time.valueAt(tick));
  }
  svg += fmt::format(
      R"(<text x="{}" y="{}" text-anchor="middle">tuning time, {}</text>)"
      R"svg(<text transform="translate(12 {}) rotate(-90)" text-anchor="middle">sum of kernels, ms</text>)svg",
      (kLeft + kRight) / 2, kBottom + 42,
      unit == 1    ? "seconds"
      : unit == 60 ? "minutes"
                   : "hours",
      (kTop + kBottom) / 2);
  for (const std::vector<Milestone>& line : lines) {
    svg += fmt::format(R"(<path class="line" d="M{:.1f} {:.1f})", x(line[0].spentSeconds / unit),
                       y(1e3 * line[0].modelSeconds));
    for (const auto& [spent, model] : line)
      svg += fmt::format("H{:.1f}V{:.1f}", x(spent / unit), y(1e3 * model));
    svg += R"("/>)";
  }
  return svg + "</svg>\n";
}

}  // namespace hone
