#include "database/records.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>

#include "compiler/codegen/object.h"
#include "compiler/support/error.h"
#include "compiler/support/machine.h"
#include "compiler/support/text.h"
#include "compiler/support/wall_clock.h"

namespace hone {
namespace {

constexpr std::array<std::string_view, 5> kOutcomeNames{"timed", "rejected", "crashed", "timed_out",
                                                        "wrong"};

}  // namespace

std::string_view nameOf(Outcome outcome) { return kOutcomeNames.at(static_cast<size_t>(outcome)); }

Outcome parseOutcome(std::string_view name) {
  const auto* found = std::ranges::find(kOutcomeNames, name);
  return found == kOutcomeNames.end() ? Outcome::Rejected
                                      : static_cast<Outcome>(found - kOutcomeNames.begin());
}

Provenance Provenance::now() {
  static const std::string kHost = hostName();
  return {kHost, hone::unixTime(), HONE_VERSION, kCodegenVersion};
}

bool Provenance::isFrom(const std::string& measuringHost) const {
  return codegenVersion == kCodegenVersion && host == measuringHost;
}

std::optional<ErrorBudget> ErrorBudget::of(std::optional<double> maxError,
                                           std::optional<double> maxDivergence) {
  require(!maxError || !maxDivergence,
          "--max-error and --max-divergence are two measures for one budget; keep one");
  if (maxDivergence) return ErrorBudget{*maxDivergence, true};
  return maxError ? std::optional(ErrorBudget{*maxError}) : std::nullopt;
}

std::string ErrorBudget::describe() const {
  return fmt::format("{} {} of {:g}", isDivergence ? "a" : "an", measure(), bound);
}

std::map<std::string, std::string> ParetoFront::roundingsOf(const ParetoPoint& point) const {
  std::map<std::string, std::string> ids;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    for (const OptionMeasure& option : layers[layer].options) {
      if (option.name == point.options[layer] && !option.rounding.empty())
        ids[layers[layer].site] = option.rounding;
    }
  }
  return ids;
}

void ParetoFront::forgetErrors() {
  points.resize(1);
  samples = 0;
  isCutShort = true;
  for (PlanLayer& layer : layers) layer.probes = 0;
}

const ParetoPoint& ParetoFront::pointFor(double bound) const {
  const auto beyond = std::ranges::upper_bound(points, bound, {}, &ParetoPoint::leastBudget);
  return *std::prev(beyond);
}

bool ParetoFront::isWellFormed() const {
  const auto isSound = [&](const ParetoPoint& point) {
    return point.seconds > 0 && point.error >= 0 && point.error <= point.leastBudget &&
           point.options.size() == layers.size();
  };
  return hasBudget() && probedSamples >= 0 && !points.empty() && points[0].leastBudget == 0 &&
         std::ranges::all_of(points, isSound) &&
         std::ranges::is_sorted(points, {}, &ParetoPoint::leastBudget);
}

// Stored ids depend on this text, so it must never change.
std::string fingerprintOf(const Record& record) {
  constexpr size_t kDigits = 16;
  const auto bits = [](double value) {
    return std::bit_cast<uint64_t>(value + 0.0);
  };  // SQLite drops the sign of a zero.
  const auto& [key, target, trial] = record;
  const Provenance& made = trial.provenance;
  return stableHash(fmt::format("{}|{}|{}|{}|{}|{}|{}|{}|{}|{}|{}|{:d}|{}|{}|{}|{}|{}|{}", key,
                                target.triple, target.cpu, fmt::join(target.features, ","),
                                target.cores, trial.trace, trial.codeHash, nameOf(trial.outcome),
                                trial.detail, bits(trial.seconds), bits(trial.speedup),
                                trial.confirmed, trial.origin, trial.job, made.host,
                                bits(made.unixTime), made.honeVersion, made.codegenVersion))
      .substr(0, kDigits);
}

}  // namespace hone
