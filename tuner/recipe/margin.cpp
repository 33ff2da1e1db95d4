#include "tuner/recipe/margin.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/support/arithmetic.h"

namespace hone {
namespace {

/// Another schedule adds floats in another order, and so rounds other operands the other way.
constexpr double kScheduleMargin = 1.03;
constexpr double kUnseenAllowance = 1.25;

/// The normal quantile of 99.3%, which leaves room for tails that are heavier than a log-normal's.
constexpr double kQuantile = 2.46;

/// A few errors that happen to agree do not show that all will. So the spread of their logarithms
/// is pooled with this one, as if from that many further samples.
constexpr double kPriorDeviation = 0.2;
constexpr double kPriorSamples = 3;

/// Errors far below the worst say nothing of what lies above it.
constexpr double kWidestRatio = 16;

/// The runs of one sample are alike, so only a few pieces of it count as different inputs.
constexpr int kFewestPieces = 6;

/// The worst error of each piece. One without any has not met the recipe.
std::vector<double> errorsOfPieces(const std::vector<std::vector<double>>& errors) {
  std::vector<double> worst;
  for (const std::vector<double>& runs : errors) {
    const int64_t pieces = std::min<int64_t>(ceilDiv(kFewestPieces, count(errors)), count(runs));
    const auto startOf = [&](int64_t piece) { return runs.begin() + piece * count(runs) / pieces; };
    for (int64_t piece = 0; piece < pieces; ++piece)
      worst.push_back(*std::max_element(startOf(piece), startOf(piece + 1)));
  }
  std::erase(worst, 0);
  return worst;
}

/// By Wallace's approximation, which errs upwards where there are few degrees of freedom.
double studentQuantile(double normal, double freedom) {
  return std::sqrt(freedom * std::expm1(normal * normal / (freedom - 0.5)));
}

}  // namespace

double leastBudgetFor(const std::vector<std::vector<double>>& errors) {
  std::vector<double> logs = errorsOfPieces(errors);
  if (logs.empty()) return 0;
  const double worst = std::ranges::max(logs);
  if (!std::isfinite(worst)) return worst;
  for (double& error : logs) error = std::log(std::max(error, worst / kWidestRatio));
  const double pieces = count(logs);
  const double mean = std::reduce(logs.begin(), logs.end()) / pieces;
  double squares = kPriorSamples * kPriorDeviation * kPriorDeviation;
  for (const double one : logs) squares += (one - mean) * (one - mean);
  const double freedom = kPriorSamples + pieces - 1;
  // The upper end of a prediction interval for one further error.
  const double reach =
      studentQuantile(kQuantile, freedom) * std::sqrt(squares / freedom * (1 + 1 / pieces));
  return std::max(kScheduleMargin * worst, std::exp(mean + reach) / kUnseenAllowance);
}

double leastDivergenceFor(const std::vector<Divergence>& samples) {
  constexpr double kQuantileOfMean = 1.96;
  // Over their mean, the divergences of single rows spread about this far, and those of whole texts
  // at least this far.
  constexpr double kDeviationOfRows = 2;
  constexpr double kDeviationOfTexts = 0.1;
  Divergence all;
  for (const Divergence& sample : samples) all.add(sample);
  const double mean = all.mean();
  if (mean == 0 || !std::isfinite(mean)) return mean;
  const double number = count(samples);
  const double rows = static_cast<double>(all.rows) / number;
  double squares = kPriorSamples * mean * mean *
                   (std::pow(kDeviationOfTexts, 2) + std::pow(kDeviationOfRows, 2) / rows);
  for (const Divergence& sample : samples)
    squares += std::pow((sample.sum - mean * static_cast<double>(sample.rows)) / rows, 2);
  const double freedom = kPriorSamples + number - 1;
  const double reach =
      studentQuantile(kQuantileOfMean, freedom) * std::sqrt(squares / freedom / number);
  // Most of a mean comes from a few rows, and samples that lack those understate the spread too.
  return std::max(kScheduleMargin * mean, mean + reach + reach * reach / mean / 2);
}

}  // namespace hone
