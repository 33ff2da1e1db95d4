#include "tuner/recipe/arithmetic_search.h"

#include <set>

#include "tuner/recipe/calibration.h"
#include "tuner/recipe/margin.h"
#include "tuner/recipe/option_times.h"
#include "tuner/recipe/sensitivity.h"

namespace hone {
namespace {

/// Every third sample is held out of the rounding of weights. Where none are rounded, it is held
/// out of the choice, unless it alone reaches a layer.
constexpr int kHeldOutPeriod = 3;
constexpr int kMostProbedSamples = 8;
constexpr double kFewestSamples = 8;
constexpr double kFewestProbes = 8;
/// About how many plans a search runs on all its samples.
constexpr double kExpectedPlans = 20;

/// Of the time that is left when each begins.
constexpr double kCalibratingShare = 0.4;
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
constexpr double kSmallestError = 1e-6;
constexpr double kSmallestDivergence = 1e-4;

/// A step is weighed as if its caches were half full, but at most this many times as long as they
/// are.
constexpr double kMostCacheGrowth = 8;

/// JSON has no infinity.
constexpr double kUnboundedVariance = 1e30;

/// Round bounds below that of `budget`, in an order that covers the range coarsely first.
std::vector<double> smallerBounds(const ErrorBudget& budget) {
  std::vector<double> digits{1, 3, 2, 5};
  // A divergence is the square of an error, and people compare it with that of other formats.
  if (budget.isDivergence) digits.insert(digits.end(), {1.5, 4, 7});
  const double smallest =
      budget.isDivergence ? std::min(kSmallestDivergence, budget.bound / 100) : kSmallestError;
  std::vector<double> bounds;
  for (const double digit : digits) {
    for (int power = 1; std::pow(10, -power) >= smallest; ++power) {
      if (const double bound = digit / std::pow(10, power); bound < budget.bound)
        bounds.push_back(bound);
    }
  }
  // From the smallest format to the most exact, a decoder's divergences span about this ratio.
  constexpr double kSpanOfFormats = 50;
  if (budget.isDivergence)
    std::ranges::stable_partition(bounds,
                                  [&](double one) { return kSpanOfFormats * one >= budget.bound; });
  return bounds;
}

/// The numbers of the samples that repeat none before them.
struct DistinctSamples {
  explicit DistinctSamples(const std::vector<Sample>& samples) {
    std::set<std::string> hashes;
    for (int i = 0; i < count(samples); ++i) {
      if (!hashes.insert(hashOf(samples[i])).second) continue;
      (count(all) % kHeldOutPeriod == kHeldOutPeriod - 1 ? heldOut : others).push_back(i);
      all.push_back(i);
    }
  }

  std::vector<int> all;
  std::vector<int> heldOut;
  std::vector<int> others;
};

/// The tokens of a sample, if it is a decoder's.
struct TokenCounts {
  explicit TokenCounts(const Sample& sample) {
    for (const SampleRun& run : sample)
      (run.isStep() ? steps : prompt) += static_cast<double>(run.tokens);
  }

  TokenSeconds perToken(double runSeconds, double stepSeconds) const {
    return {prompt > 0 ? runSeconds / prompt : 0, steps > 0 ? stepSeconds / steps : 0};
  }

  /// Times are those of a reply that is as long as its prompt.
  double weightOfSteps() const { return steps > 0 ? std::max(prompt / steps, 1.0) : 1; }

  double prompt = 0;
  double steps = 0;
};

class ArithmeticSearch {
 public:
  ArithmeticSearch(const ArithmeticRequest& request, const DistinctSamples& distinct,
                   Clock::time_point start, ParetoFront& front)
      : request_(request),
        distinct_(distinct),
        front_(front),
        start_(start),
        layers_(request.layers),
        tokens_(request.samples[request.typical]),
        exact_(layers_.size()),
        evaluator_(request, front.budget.isDivergence) {}

  void run() {
    request_.progress.begin("Running the samples in float32");
    runExactly();
    if (!samples_.empty()) {
      request_.progress.begin("Timing the options");
      time();
      request_.progress.begin("Measuring how much each layer errs");
      probe();
    }
    const TradeOff tradeOff(costs());
    request_.progress.begin("Running plans on the samples");
    takeOverPoints(tradeOff);
    approach(front_.budget.bound, tradeOff, kForOwnBudget);
    front_.isCutShort = false;
    publish(tradeOff);
    for (const double budget : smallerBounds(front_.budget)) {
      if (secondsLeft() > 0) approach(budget, tradeOff, kForSmallerBudget);
    }
    if (secondsLeft() > 0) approach(front_.budget.bound, tradeOff, kWithTimeToSpare);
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
    probeSeconds_ = runSeconds_;
    if (const Sample& typical = request_.samples[request_.typical];
        probedRunsOf(typical).size() < typical.size()) {
      evaluator_.observe({{request_.typical, exact_, true}});
      probeSeconds_ = secondsSince(start) - runSeconds_;
    }
    const double affordable = std::max(runsIn(request_.seconds / kExpectedPlans), kFewestSamples);
    // With other samples than before, every plan has to be run again.
    const auto before = static_cast<double>(front_.samples);
    const bool takesMore = affordable >= std::min<double>(2 * before, count(request_.samples));
    std::vector<Experiment> experiments;
    for (const int sample : distinct_.all) {
      if (count(experiments) < (takesMore ? affordable : before))
        experiments.push_back({sample, exact_});
    }
    const std::vector<Observation> seen = evaluator_.observe(experiments);
    for (int i = 0; i < count(seen); ++i) {
      if (!seen[i].hasNumbers) continue;
      samples_.push_back(experiments[i].sample);
      exactRuns_[samples_.back()] = seen[i];
    }
  }

  bool reaches(int sample, int layer) const {
    const Observation& exact = exactRuns_.at(sample);
    return exact.runs.options[layer][0] + exact.steps.options[layer][0] > 0;
  }

  bool isHeldOut(int sample) const { return std::ranges::binary_search(distinct_.heldOut, sample); }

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
    const auto [steps, runs] =
        timeOptions(evaluator_, layers_, samplesToTime(), kTimingShare * secondsLeft());
    for (int layer = 0; layer < count(layers_); ++layer) {
      const double weight = tokens_.weightOfSteps() * cacheGrowthOf(layers_[layer]);
      for (int option = 0; option < count(runs[layer]); ++option) {
        OptionMeasure& measure = front_.layers[layer].options[option];
        measure.seconds = runs[layer][option] + weight * steps[layer][option];
        measure.tokenSeconds = tokens_.perToken(runs[layer][option], steps[layer][option]);
      }
    }
    request_.store();
  }

  /// Samples are seldom as long as the texts that the ranges are for.
  double cacheGrowthOf(const Layer& layer) const {
    const Graph& graph = request_.fused.module.graph;
    for (const NodeId input : graph[layer.call].inputs) {
      if (graph[input].op != "append") continue;
      const Dim length = graph.dims(input)[0];
      const auto seen = static_cast<double>(std::max<int64_t>(length.at(typicalRun()), 1));
      return std::clamp(static_cast<double>(length.capacity()) / 2 / seen, 1.0, kMostCacheGrowth);
    }
    return 1;
  }

  /// Each search takes further samples, and so sharpens what the ones before it have stored.
  void probe() {
    const double end = (1 - kProbingShare) * secondsLeft();
    // Rounded weights err less on the samples that shaped them, and not in all layers alike.
    const bool isFitted = std::ranges::any_of(front_.layers, [](const PlanLayer& layer) {
      return !layer.options.back().rounding.empty();
    });
    std::vector<int> order = samples_;
    const auto rest = std::ranges::stable_partition(
        order, [&](int sample) { return isHeldOut(sample) == isFitted; });
    const int64_t preferred = rest.begin() - order.begin();
    if (preferred > 0)
      std::ranges::rotate(order.begin(), order.begin() + front_.probedSamples % preferred,
                          rest.begin());
    for (int pass = 0; pass < count(order); ++pass) {
      const double runs = std::min<double>(
          runsIn(secondsLeft() - end) * runSeconds_ / probeSeconds_, count(layers_));
      const bool isWhole = pass < std::min<int64_t>(preferred, kMostProbedSamples) &&
                           runs >= std::min<double>(kFewestProbes, count(layers_));
      std::vector<int> chosen;
      for (int layer = 0; layer < count(layers_); ++layer) {
        const bool isUnknown = front_.layers[layer].probes == 0 && (pass == 0 || secondsLeft() > 0);
        if (count(layers_[layer].options) > 1 && reaches(order[pass], layer) &&
            (isWhole || isUnknown))
          chosen.push_back(layer);
      }
      front_.probedSamples += isWhole ? 1 : 0;
      if (!chosen.empty())
        probe(order[pass], chosen, static_cast<int>(std::max(runs, kFewestProbes)));
    }
  }

  void probe(int sample, const std::vector<int>& chosen, int runs) {
    const OptionTable variances = variancesOn(evaluator_, sample, front_.layers, chosen, runs);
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

  bool hasRecord(int layer, int option) const {
    const std::string key = taskAt(evaluator_.functionOf(layer, option), typicalRun()).workload.key;
    return !request_.database.best(key, request_.fused.target, 1).empty();
  }

  /// A rounding fits the samples that shaped it, so only the others show its error.
  bool canBeVerified(int layer, const OptionMeasure& option) const {
    return option.rounding.empty() || std::ranges::any_of(samples_, [&](int sample) {
             return isHeldOut(sample) && reaches(sample, layer);
           });
  }

  std::vector<std::vector<OptionCost>> costs() const {
    std::vector<std::vector<OptionCost>> all;
    for (const PlanLayer& layer : front_.layers) {
      const int number = count(all);
      std::vector<OptionCost>& own = all.emplace_back();
      for (const OptionMeasure& option : layer.options) {
        const bool isAllowed =
            own.empty() || (layer.probes > 0 && canBeVerified(number, option) &&
                            (!request_.needsRecords || hasRecord(number, count(own))));
        own.push_back({isAllowed ? option.seconds : HUGE_VAL, option.variance});
      }
    }
    return all;
  }

  void takeOverPoints(const TradeOff& tradeOff) {
    verified_[exact_] = {.agreement = front_.budget.isDivergence ? 1.0 : 0.0};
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

  ParetoPoint verify(const Picks& picks) {
    bool isFitted = false;
    for (int layer = 0; layer < count(picks); ++layer)
      isFitted = isFitted || !front_.layers[layer].options[picks[layer]].rounding.empty();
    std::vector<Experiment> experiments;
    for (const int sample : samples_) {
      if (!isFitted || isHeldOut(sample)) experiments.push_back({sample, picks});
    }
    if (experiments.empty()) return {.leastBudget = HUGE_VAL};
    std::vector<std::vector<double>> errors;
    std::vector<Divergence> divergences;
    Divergence all;
    double worst = 0;
    for (const Observation& seen : evaluator_.observe(experiments)) {
      for (const double error : errors.emplace_back(seen.errors)) worst = std::max(worst, error);
      all.add(divergences.emplace_back(seen.divergence));
    }
    if (!front_.budget.isDivergence) return {.error = worst, .leastBudget = leastBudgetFor(errors)};
    return {.error = all.mean(),
            .leastBudget = leastDivergenceFor(divergences),
            .agreement = static_cast<double>(all.agreeing) /
                         static_cast<double>(std::max<int64_t>(all.rows, 1))};
  }

  /// A trade-off counts in errors, whose squares add up as divergences do.
  double asError(double bound) const {
    return front_.budget.isDivergence ? std::sqrt(bound) : bound;
  }

  /// Returns the least budget that the plan serves.
  double learnFrom(const Picks& picks, const TradeOff& tradeOff) {
    if (!verified_.contains(picks)) verified_[picks] = verify(picks);
    const double needed = verified_[picks].leastBudget;
    const double predicted = tradeOff.predictedError(picks);
    if (needed > 0 && predicted > 0 && std::isfinite(needed))
      underestimate_ = asError(needed) / predicted;
    return needed;
  }

  /// Verifies plans until one nearly uses up `budget`. Each corrects the prediction for the next.
  void approach(double budget, const TradeOff& tradeOff, const Effort& effort) {
    const double aim = asError((3 + effort.nearness) / 4 * budget);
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
    const Observation& exact = exactRuns_.at(request_.typical);
    const double others = exact.runs.others + tokens_.weightOfSteps() * exact.steps.others;
    std::vector<ParetoPoint> points;
    for (auto [picks, point] : verified_) {
      if (point.leastBudget > front_.budget.bound) continue;
      point.seconds = std::max(others + tradeOff.secondsOf(picks), kClockResolution);
      point.options.clear();
      point.tokenSeconds = tokens_.perToken(exact.runs.others, exact.steps.others);
      for (int layer = 0; layer < count(layers_); ++layer) {
        const OptionMeasure& option = front_.layers[layer].options[picks[layer]];
        point.options.push_back(option.name);
        point.tokenSeconds.prompt += option.tokenSeconds.prompt;
        point.tokenSeconds.step += option.tokenSeconds.step;
      }
      if (point.bytes == 0) point.bytes = verified_[picks].bytes = evaluator_.bytesOf(picks);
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
    front_.heldOut = std::ranges::count_if(samples_, [&](int sample) { return isHeldOut(sample); });
    request_.store();
  }

  static constexpr int64_t kFullWeight = 16;

  const ArithmeticRequest& request_;
  const DistinctSamples& distinct_;
  ParetoFront& front_;
  Clock::time_point start_;
  const std::vector<Layer>& layers_;
  TokenCounts tokens_;  ///< Of the typical sample.
  Picks exact_;
  Evaluator evaluator_;
  std::vector<int> samples_;  ///< Those that are in use, and whose outputs can show an error.
  std::map<int, Observation> exactRuns_;
  double runSeconds_ = 0;
  double probeSeconds_ = 0;
  double underestimate_ = 1;  ///< The latest plan's least budget over its predicted error.
  std::map<Picks, ParetoPoint> verified_;
};

}  // namespace

void searchArithmetic(const ArithmeticRequest& request, ParetoFront& front) {
  const Clock::time_point start = Clock::now();
  const DistinctSamples distinct(request.samples);
  calibrate(request, distinct.heldOut.empty() ? std::vector<int>() : distinct.others,
            kCalibratingShare * request.seconds, front);
  ArithmeticSearch(request, distinct, start, front).run();
}

}  // namespace hone
