#include "tuner/report/front_summary.h"

#include <fmt/core.h>

#include <cmath>

#include "compiler/passes/arithmetic.h"
#include "compiler/support/arithmetic.h"
#include "compiler/support/text.h"
#include "tuner/apply/recipe.h"

namespace hone {
namespace {

/// Of many layers, those of one name and one arithmetic share a row.
std::string tableOfLayers(const ParetoFront& front, const ParetoPoint& chosen) {
  constexpr int kMostSingleRows = 100;
  const bool sharesRows = count(front.layers) > kMostSingleRows;
  std::vector<std::pair<std::string, std::string>> rows;
  std::map<std::string, int> layersIn;
  for (int number = 0; number < count(front.layers); ++number) {
    const PlanLayer& layer = front.layers[number];
    const std::string& option = chosen.options[number];
    const std::string reason = option == kExactArithmetic ? ": " + whyExact(layer) : "";
    const std::string row = fmt::format("{:19} {}{}", option, layer.name, reason);
    if (++layersIn[row] == 1 || !sharesRows) rows.emplace_back(layer.site, row);
  }
  std::string text =
      fmt::format("{:9} {:19} name\n", sharesRows ? "layers" : "layer", "arithmetic");
  for (const auto& [site, row] : rows)
    text +=
        printable(fmt::format("{:9} {}", sharesRows ? std::to_string(layersIn[row]) : site, row)) +
        "\n";
  return text;
}

}  // namespace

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
  constexpr double kLongestBar = 30;
  const ParetoPoint& chosen = front.pointFor(front.budget.bound);
  std::string text = tableOfLayers(front, chosen);
  const bool isDivergence = front.budget.isDivergence;
  const bool hasTokens = chosen.tokenSeconds.step > 0;
  text += fmt::format("from budget {:>10}{}      MB{}   gain\n", front.budget.measure(),
                      isDivergence ? "  same top" : "", hasTokens ? "  prompt/s  steps/s" : "");
  const double mostSaved = front.points[0].seconds - chosen.seconds;
  for (const ParetoPoint& point : front.points) {
    const double share = mostSaved > 0 ? (front.points[0].seconds - point.seconds) / mostSaved : 1;
    const double time = 1 - share * (1 - 1 / speedup);
    text += fmt::format("{:11.2e} {:10.2e}", point.leastBudget, point.error);
    if (isDivergence) text += fmt::format(" {:8.1f}%", 100 * point.agreement);
    text += fmt::format(" {:7.1f}", megabytesOf(point));
    if (hasTokens)
      text += fmt::format(" {:9.0f} {:8.1f}", perSecond(point.tokenSeconds.prompt),
                          perSecond(point.tokenSeconds.step));
    text += fmt::format(" {:5.2f}x  {}\n", 1 / time,
                        std::string(std::lround(kLongestBar * std::min(time, 2.0)), '#'));
  }
  return text + describe(recipeAt(front, chosen));
}

}  // namespace hone
