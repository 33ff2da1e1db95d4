#include "tuner/report/front_summary.h"

#include <fmt/core.h>

#include <cmath>

#include "compiler/passes/arithmetic.h"
#include "compiler/support/arithmetic.h"
#include "compiler/support/text.h"
#include "tuner/apply/recipe.h"

namespace hone {

std::string whyExact(const PlanLayer& layer) {
  constexpr double kLeastGain = 1.03;
  if (!layer.decides.empty()) return "it decides " + layer.decides;
  if (layer.options.empty()) return "";
  if (layer.probes == 0) return "no sample shows its error";
  const auto isFaster = [&](const OptionMeasure& option) {
    return kLeastGain * option.seconds < layer.options[0].seconds;
  };
  return std::ranges::any_of(layer.options, isFaster) ? "its error would cost more than it gains"
                                                      : "no option is faster";
}

std::string summarize(const ParetoFront& front, double speedup) {
  constexpr double kLongestBar = 40;
  const ParetoPoint& chosen = front.pointFor(front.maxError);
  std::string text = fmt::format("{:9} {:19} name\n", "layer", "arithmetic");
  for (int number = 0; number < count(front.layers); ++number) {
    const PlanLayer& layer = front.layers[number];
    const std::string& option = chosen.options[number];
    const std::string reason = option == kExactArithmetic ? ": " + whyExact(layer) : "";
    text +=
        printable(fmt::format("{:9} {:19} {}{}", layer.site, option, layer.name, reason)) + "\n";
  }
  text += "from budget     error   gain\n";
  const double mostSaved = front.points[0].seconds - chosen.seconds;
  for (const ParetoPoint& point : front.points) {
    const double share = mostSaved > 0 ? (front.points[0].seconds - point.seconds) / mostSaved : 1;
    const double time = 1 - share * (1 - 1 / speedup);
    text += fmt::format("{:11.2e} {:9.2e} {:5.2f}x  {}\n", point.leastBudget, point.error, 1 / time,
                        std::string(std::lround(kLongestBar * std::min(time, 2.0)), '#'));
  }
  return text + describe(recipeAt(front, chosen));
}

}  // namespace hone
