#include "tuner/recipe/arithmetic_search.h"

#include <set>

#include "compiler/ops/shape_buckets.h"
#include "compiler/passes/decisions.h"
#include "tuner/recipe/margin.h"
#include "tuner/recipe/option_times.h"
#include "tuner/recipe/sensitivity.h"

namespace hone {
namespace {

/// Every third sample is held out of the choice, unless it alone reaches a layer.
constexpr int kHeldOutPeriod = 3;
constexpr int kMostProbedSamples = 8;
constexpr double kFewestSamples = 8;
constexpr double kFewestProbes = 8;
/// About how many plans a search runs on all its samples.
constexpr double kExpectedPlans = 20;

/// Of the time that is left when each begins.
constexpr double kTimingShare = 0.15;
constexpr double kProbingShare = 0.5;

/// How often a budget is aimed at, and what share of it is near enough.
struct Effort {
  int tries = 0;
  double nearness = 0;
};

constexpr Effort kForOwnBudget{8, 0.9};
constexpr Effort kForSmallerBudget{3, 0.9};
constexpr Effort kWithTimeToSpare{6, 0.98};
constexpr double kSmallestBudget = 1e-6;

/// JSON has no infinity.
constexpr double kUnboundedVariance = 1e30;

/// Round budgets below `maxError`, in an order that covers the range coarsely first.
std::vector<double> smallerBudgets(double maxError) {
  std::vector<double> budgets;
  for (const double digit : {1, 3, 2, 5}) {
    for (int power = 1; std::pow(10, -power) >= kSmallestBudget; ++power) {
      if (const double budget = digit / std::pow(10, power); budget < maxError)
        budgets.push_back(budget);
    }
  }
  return budgets;
}

class ArithmeticSearch {
 public:
  ArithmeticSearch(const ArithmeticRequest& request, ParetoFront& front)
      : request_(request),
        front_(front),
        layers_(layersToChoose(request.fused)),
        exact_(layers_.size()),
        evaluator_(request.fused, layers_, request.samples, request.typical, request.database,
                   request.worker) {}

  void run() {
    runExactly();
    if (!samples_.empty()) {
      time();
      probe();
    }
    const TradeOff tradeOff(costs());
    takeOverPoints(tradeOff);
    approach(front_.maxError, tradeOff, kForOwnBudget);
    front_.isCutShort = false;
    publish(tradeOff);
    for (const double budget : smallerBudgets(front_.maxError)) {
      if (secondsLeft() > 0) approach(budget, tradeOff, kForSmallerBudget);
    }
    if (secondsLeft() > 0) approach(front_.maxError, tradeOff, kWithTimeToSpare);
  }

 private:
  double secondsLeft() const {
    constexpr double kForEver = 1e9;
    return std::min(request_.seconds, kForEver) - secondsSince(start_);
  }
  double runsIn(double seconds) const { return seconds / runSeconds_ * evaluator_.width(); }

  /// On as many samples as there is time to verify the plans on.
  void runExactly() {
    const Clock::time_point start = Clock::now();
    exactRuns_[request_.typical] = evaluator_.observe({{request_.typical, exact_}})[0];
    runSeconds_ = secondsSince(start);
    const double affordable = std::max(runsIn(request_.seconds / kExpectedPlans), kFewestSamples);
    // With other samples than before, every plan has to be run again.
    const auto before = static_cast<double>(front_.samples);
    const bool takesMore = affordable >= std::min<double>(2 * before, count(request_.samples));
    std::vector<Experiment> experiments;
    std::set<std::string> distinct;
    for (int i = 0;
         i < count(request_.samples) && count(distinct) < (takesMore ? affordable : before); ++i) {
      if (distinct.insert(hashOf(request_.samples[i])).second) experiments.push_back({i, exact_});
    }
    const std::vector<Observation> seen = evaluator_.observe(experiments);
    for (int i = 0; i < count(seen); ++i) {
      if (!seen[i].hasNumbers) continue;
      samples_.push_back(experiments[i].sample);
      exactRuns_[samples_.back()] = seen[i];
    }
  }

  bool reaches(int sample, int layer) const { return exactRuns_.at(sample).seconds[layer][0] > 0; }

  /// The typical one, and one for each layer that lies off its path.
  std::vector<int> samplesToTime() const {
    std::vector<int> timed{request_.typical};
    for (int layer = 0; layer < count(layers_); ++layer) {
      const auto reachesLayer = [&](int sample) { return reaches(sample, layer); };
      const auto first = std::ranges::find_if(samples_, reachesLayer);
      if (first != samples_.end() && std::ranges::none_of(timed, reachesLayer))
        timed.push_back(*first);
    }
    return timed;
  }

  const Point& typicalRun() const { return request_.samples[request_.typical].back().point; }

  void time() {
    const auto isTimed = [](const PlanLayer& layer) { return layer.options[0].seconds > 0; };
    if (front_.isCutShort && std::ranges::any_of(front_.layers, isTimed)) return;
    const OptionTable seconds =
        timeOptions(evaluator_, layers_, samplesToTime(), kTimingShare * secondsLeft());
    for (int layer = 0; layer < count(layers_); ++layer) {
      for (int option = 0; option < count(seconds[layer]); ++option)
        front_.layers[layer].options[option].seconds = seconds[layer][option];
    }
    request_.store();
  }

  /// Each search takes further samples, and so sharpens what the ones before it have stored.
  void probe() {
    const double end = (1 - kProbingShare) * secondsLeft();
    int wholePasses = 0;
    for (int pass = 0; pass < count(samples_); ++pass) {
      const auto position = static_cast<int>(front_.probedSamples++ % count(samples_));
      const bool isHeldOut = position % kHeldOutPeriod == kHeldOutPeriod - 1;
      const double runs = std::min<double>(runsIn(secondsLeft() - end), count(layers_));
      const bool isWhole = !isHeldOut && wholePasses < kMostProbedSamples &&
                           runs >= std::min<double>(kFewestProbes, count(layers_));
      std::vector<int> chosen;
      for (int layer = 0; layer < count(layers_); ++layer) {
        const bool isUnknown = front_.layers[layer].probes == 0 && (pass == 0 || secondsLeft() > 0);
        if (count(layers_[layer].options) > 1 && reaches(samples_[position], layer) &&
            (isWhole || isUnknown))
          chosen.push_back(layer);
      }
      wholePasses += isWhole ? 1 : 0;
      if (!chosen.empty())
        probe(samples_[position], chosen, static_cast<int>(std::max(runs, kFewestProbes)));
    }
    // The next search begins with a sample that this one has not had time for.
    front_.probedSamples += wholePasses;
  }

  void probe(int sample, const std::vector<int>& chosen, int runs) {
    const OptionTable variances = variancesOn(evaluator_, sample, count(layers_), chosen, runs);
    // The fewer layers share a run, the more it tells of each.
    const int64_t weight = ceilDiv(kFullWeight * std::min(runs, count(chosen)), count(chosen));
    for (const int number : chosen) {
      if (variances[number].empty()) continue;
      PlanLayer& layer = front_.layers[number];
      layer.probes += weight;
      const double share = static_cast<double>(weight) / static_cast<double>(layer.probes);
      for (int option = 0; option < count(layer.options); ++option) {
        double& mean = layer.options[option].variance;
        mean += share * (std::min(kUnboundedVariance, variances[number][option]) - mean);
      }
    }
    request_.store();
  }

  bool hasRecord(const ArithmeticOption& option) const {
    const std::string key = taskAt(option.function, typicalRun()).workload.key;
    return !request_.database.best(key, request_.fused.target, 1).empty();
  }

  std::vector<std::vector<OptionCost>> costs() const {
    std::vector<std::vector<OptionCost>> all;
    for (const PlanLayer& layer : front_.layers) {
      const Layer& built = layers_[all.size()];
      std::vector<OptionCost>& own = all.emplace_back();
      for (const auto& [name, seconds, variance] : layer.options) {
        const bool isAllowed =
            own.empty() ||
            (layer.probes > 0 && (!request_.needsRecords || hasRecord(built.options[own.size()])));
        own.push_back({isAllowed ? seconds : HUGE_VAL, variance});
      }
    }
    return all;
  }

  void takeOverPoints(const TradeOff& tradeOff) {
    verified_[exact_] = {};
    for (const ParetoPoint& point : std::span(front_.points).subspan(1)) {
      Picks picks;
      for (const PlanLayer& layer : front_.layers) {
        const auto option =
            std::ranges::find(layer.options, point.options[picks.size()], &OptionMeasure::name);
        picks.push_back(static_cast<int>(option - layer.options.begin()));
      }
      if (front_.samples == count(samples_)) verified_[picks] = point;
      learnFrom(picks, tradeOff);
    }
  }

  /// Returns the least budget that the plan serves.
  double learnFrom(const Picks& picks, const TradeOff& tradeOff) {
    if (!verified_.contains(picks)) {
      std::vector<Experiment> experiments;
      for (const int sample : samples_) experiments.push_back({sample, picks});
      std::vector<std::vector<double>> errors;
      double worst = 0;
      for (const Observation& seen : evaluator_.observe(experiments))
        worst = std::max(worst, std::ranges::max(errors.emplace_back(seen.errors)));
      verified_[picks] = {.error = worst, .leastBudget = leastBudgetFor(errors)};
    }
    const double needed = verified_[picks].leastBudget;
    const double predicted = tradeOff.predictedError(picks);
    if (needed > 0 && predicted > 0 && std::isfinite(needed)) underestimate_ = needed / predicted;
    return needed;
  }

  /// Verifies plans until one nearly uses up `budget`. Each corrects the prediction for the next.
  void approach(double budget, const TradeOff& tradeOff, const Effort& effort) {
    const double aim = (3 + effort.nearness) / 4 * budget;
    double passing = 0;         // The largest allowance whose plan served the budget,
    double failing = HUGE_VAL;  // and the least predicted error of a plan that did not.
    for (int attempt = 0; attempt < effort.tries; ++attempt) {
      double allowance = aim / underestimate_;
      if (allowance <= passing || allowance >= failing) allowance = (passing + failing) / 2;
      if (!std::isfinite(allowance)) return;
      const Picks picks = tradeOff.within(allowance);
      const bool isNew = !verified_.contains(picks);
      const double needed = learnFrom(picks, tradeOff);
      if (isNew) publish(tradeOff);
      if (needed > budget) {
        failing = tradeOff.predictedError(picks);
        continue;
      }
      if (needed >= effort.nearness * budget) return;
      passing = allowance;
    }
  }

  /// Stores the verified plans that are faster than any of less error. Near ties only add tasks.
  void publish(const TradeOff& tradeOff) {
    constexpr double kClockResolution = 1e-9;
    constexpr double kLeastGain = 1.01;
    const double others = exactRuns_.at(request_.typical).otherSeconds;
    std::vector<ParetoPoint> points;
    for (auto [picks, point] : verified_) {
      if (point.leastBudget > front_.maxError) continue;
      point.seconds = std::max(others + tradeOff.secondsOf(picks), kClockResolution);
      point.options.clear();
      for (int layer = 0; layer < count(layers_); ++layer)
        point.options.push_back(layers_[layer].options[picks[layer]].name);
      points.push_back(std::move(point));
    }
    // The exact plan sorts first among the picks, and so stays first.
    std::ranges::stable_sort(points, {}, &ParetoPoint::leastBudget);
    const ParetoPoint* fastest = &*std::ranges::min_element(points, {}, &ParetoPoint::seconds);
    front_.points = {points[0]};
    for (const ParetoPoint& point : points) {
      const double leastGain = &point == fastest ? 1 : kLeastGain;
      if (point.seconds * leastGain < front_.points.back().seconds) front_.points.push_back(point);
    }
    front_.samples = count(samples_);
    front_.heldOut = front_.samples / kHeldOutPeriod;
    request_.store();
  }

  static constexpr int64_t kFullWeight = 16;

  const ArithmeticRequest& request_;
  ParetoFront& front_;
  Clock::time_point start_ = Clock::now();
  std::vector<Layer> layers_;
  Picks exact_;
  Evaluator evaluator_;
  std::vector<int> samples_;  ///< Those that are in use, and whose outputs can show an error.
  std::map<int, Observation> exactRuns_;
  double runSeconds_ = 0;
  double underestimate_ = 1;  ///< The latest plan's least budget over its predicted error.
  std::map<Picks, ParetoPoint> verified_;
};

}  // namespace

std::vector<Layer> layersToChoose(const PreparedModel& fused) {
  std::vector<Layer> layers = layersOf(fused.module.graph);
  const std::map<NodeId, std::string_view> deciding = decidingCalls(fused.module);
  for (Layer& layer : layers) {
    if (deciding.contains(layer.call)) layer.options.resize(1);
    // Without an instruction for them, int16 is as small, no slower and more exact.
    if (!fused.target.has(kBfloatFeature))
      std::erase_if(layer.options, std::mem_fn(&ArithmeticOption::takesBfloats));
  }
  return layers;
}

std::vector<PlanLayer> unmeasuredLayers(const PreparedModel& fused) {
  std::map<NodeId, std::string_view> deciding = decidingCalls(fused.module);
  std::vector<PlanLayer> layers;
  for (const auto& [call, site, options] : layersToChoose(fused)) {
    layers.push_back(
        {site, workloadOf(*bucketsOf(options[0].function)[0]).name, std::string(deciding[call])});
    for (const ArithmeticOption& option : options) layers.back().options.push_back({option.name});
  }
  return layers;
}

void searchArithmetic(const ArithmeticRequest& request, ParetoFront& front) {
  ArithmeticSearch(request, front).run();
}

}  // namespace hone
