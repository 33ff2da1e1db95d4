#include "tuner/report/chart.h"

#include <fmt/core.h>

#include <cmath>

namespace hone {
namespace {

constexpr double kLeft = 72;
constexpr double kRight = 880;
constexpr double kTop = 12;
constexpr double kBottom = 220;

}  // namespace

Scale::Scale(double lowest, double highest) {
  const double rough = (highest - lowest) / 5;
  const double power = std::pow(10, std::floor(std::log10(rough)));
  step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
  first = std::floor(lowest / step) * step;
  steps = static_cast<int>(std::ceil((highest - first) / step));
}

Scale Scale::ofIntegers(double first, double last) {
  Scale scale(first, last);
  scale.first = first;
  scale.step = 1;
  scale.steps = static_cast<int>(last - first);
  return scale;
}

double Chart::x(double value) const { return kLeft + (kRight - kLeft) * across.shareOf(value); }

double Chart::y(double value) const { return kBottom - (kBottom - kTop) * up.shareOf(value); }

std::string Chart::draw(const std::string& title, const std::string& axisName,
                        const std::function<std::string(double)>& tickText,
                        const std::string& shapes) const {
  std::string svg = fmt::format(R"(<svg viewBox="0 0 900 266" role="img" aria-label="{}">)", title);
  for (int tick = 0; tick <= up.steps; ++tick) {
    const double value = up.valueAt(tick);
    svg += fmt::format(R"(<path class="grid" d="M{0} {2:.1f}H{1}"/>)"
                       R"(<text x="{3}" y="{2:.1f}" dy="4" text-anchor="end">{4:.4g}</text>)",
                       kLeft, kRight, y(value), kLeft - 8, value);
  }
  for (int tick = 0; tick <= across.steps; ++tick) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)",
                       x(across.valueAt(tick)), kBottom + 20, tickText(across.valueAt(tick)));
  }
  svg += fmt::format(
      R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)"
      R"svg(<text transform="translate(12 {}) rotate(-90)" text-anchor="middle">{}</text>)svg",
      (kLeft + kRight) / 2, kBottom + 42, axisName, (kTop + kBottom) / 2, quantity);
  return svg + shapes + "</svg>\n";
}

}  // namespace hone
