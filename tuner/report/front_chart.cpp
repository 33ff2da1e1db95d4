#include "tuner/report/front_chart.h"

#include <fmt/core.h>

#include <cmath>
#include <span>

#include "compiler/support/arithmetic.h"
#include "tuner/report/chart.h"
#include "tuner/report/front_summary.h"

namespace hone {
namespace {

constexpr double kLeastShown = 1e-9;

using Figure = std::function<double(const ParetoPoint&)>;

/// Each budget gets the figure of the plan that it builds. Nothing for a figure that was not taken.
std::string plotAgainstBudget(const ParetoFront& front, const std::string& quantity,
                              const Figure& figure) {
  const auto powerOf = [&](double budget) {
    return std::log10(std::clamp(budget, kLeastShown, 1.0));
  };
  const double largest = figure(std::ranges::max(front.points, {}, figure));
  if (largest <= 0) return "";
  const double first = std::ceil(powerOf(front.points[1].leastBudget)) - 1;
  const double last = std::max(std::ceil(powerOf(front.budget.bound)), first + 1);
  const Chart chart{Scale::ofIntegers(first, last),
                    Scale(0, std::clamp(largest, kLeastShown, 1 / kLeastShown)), quantity};
  std::string line = fmt::format(R"(<path class="line" d="M{:.1f} {:.1f})", chart.x(first),
                                 chart.y(figure(front.points[0])));
  std::string marks;
  for (const ParetoPoint& point : std::span(front.points).subspan(1)) {
    const double x = chart.x(powerOf(point.leastBudget));
    const double y = chart.y(figure(point));
    line += fmt::format("H{:.1f}V{:.1f}", x, y);
    marks += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{} {:.2g}, {:.2f}&times;</title></circle>)",
        x, y, front.budget.measure(), point.error, front.speedupOf(point));
  }
  line += fmt::format(R"(H{:.1f}"/>)", chart.x(powerOf(front.budget.bound)));
  return chart.draw(
      quantity + ", against the budget", std::string(front.budget.flag()),
      [](double power) { return fmt::format("1e{}", power); }, line + marks);
}

}  // namespace

std::string frontChart(const ParetoFront& front) {
  if (count(front.points) < 2) return "";
  const auto plot = std::bind_front(plotAgainstBudget, std::cref(front));
  return plot("sum of kernels, ms", [](const ParetoPoint& point) { return 1e3 * point.seconds; }) +
         plot("steps a second",
              [](const ParetoPoint& point) { return perSecond(point.tokenSeconds.step); }) +
         plot("prompt tokens a second",
              [](const ParetoPoint& point) { return perSecond(point.tokenSeconds.prompt); }) +
         plot("same top class, %", [](const ParetoPoint& point) { return 100 * point.agreement; }) +
         plot("weights, MB", megabytesOf);
}

}  // namespace hone
