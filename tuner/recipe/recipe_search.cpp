#include "tuner/recipe/recipe_search.h"

#include "compiler/ops/precision.h"
#include "compiler/ops/shape_buckets.h"
#include "compiler/support/wall_clock.h"
#include "tuner/apply/stored_recipe.h"
#include "tuner/job/memory_limit.h"
#include "tuner/job/usage.h"
#include "tuner/recipe/arithmetic_search.h"
#include "tuner/recipe/calibration.h"
#include "tuner/recipe/grouping_search.h"
#include "tuner/recipe/offered_options.h"

namespace hone {
namespace {

/// Of the time that is left.
constexpr double kArithmeticShare = 0.3;
constexpr double kArithmeticShareWithBlocks = 0.6;
constexpr double kGroupingShare = 0.15;
constexpr double kReviewShare = 0.1;

constexpr int64_t kTrialsPerTaskToRegroup = 24;

/// A job is long if it has this many times what its first search took,
constexpr double kSearchesInLongJob = 20;
/// and this many trials for each task.
constexpr int64_t kTrialsPerTaskInLongJob = 12;

/// Tasks are tuned as if the model made this share of their calls.
constexpr double kShareOfContested = 0.5;
constexpr double kShareOfRival = 0.2;
constexpr double kShareOfOtherBudget = 0.1;

/// Fewer say little of the inputs that were not seen.
constexpr int64_t kAdvisedRuns = 6;

bool hasOptionsOf(const ParetoFront& stored, const ParetoFront& front) {
  const auto isAlike = [](const PlanLayer& a, const PlanLayer& b) {
    return a.site == b.site &&
           std::ranges::equal(a.options, b.options, {}, &OptionMeasure::name, &OptionMeasure::name);
  };
  const auto isKnown = [&](const ParetoPoint& point) {
    return std::ranges::equal(point.options, front.layers, [](const auto& name, const auto& layer) {
      return std::ranges::count(layer.options, name, &OptionMeasure::name) > 0;
    });
  };
  return std::ranges::equal(stored.layers, front.layers, isAlike) &&
         std::ranges::all_of(stored.points, isKnown);
}

/// Whether tuning could make the option worth its error.
bool isPromising(const OptionMeasure& option, const PlanLayer& layer, const ErrorBudget& budget) {
  constexpr double kHopedGain = 1.4;
  return option.variance <= std::pow(budget.bound, budget.isDivergence ? 1 : 2) &&
         std::ranges::none_of(layer.options, [&](const OptionMeasure& other) {
           return other.variance <= option.variance && kHopedGain * other.seconds < option.seconds;
         });
}

}  // namespace

RecipeSearch::RecipeSearch(RecipeRequest request, RunningJob& job)
    : request_(std::move(request)), job_(job) {
  startFront();
  const std::vector<ParetoFront> stored = job.database().fronts(front_.keys.structure);
  const auto continues = [&](const ParetoFront& one) {
    return one.keys == front_.keys && one.samplesKey == front_.samplesKey &&
           one.budget.isDivergence == front_.budget.isDivergence && hasOptionsOf(one, front_);
  };
  const auto own = std::ranges::find(stored, front_.job, &ParetoFront::job);
  if (own != stored.end() && continues(*own)) {
    front_ = *own;
    hasArithmetic_ = !own->isCutShort;
    arithmeticSeconds_ = own->searchSeconds;
    return;
  }
  const auto earlier = std::ranges::find_if(stored, continues);
  if (earlier == stored.end() || !front_.hasBudget()) return;
  front_.layers = earlier->layers;
  front_.points = earlier->points;
  std::erase_if(front_.points,
                [&](const ParetoPoint& point) { return point.leastBudget > front_.budget.bound; });
  front_.samples = earlier->samples;
  front_.probedSamples = earlier->probedSamples;
  // A finished job may have tuned its kernels since it timed them.
  if (earlier->isCutShort && earlier->target.isSameAs(front_.target)) return;
  for (PlanLayer& layer : front_.layers) {
    for (OptionMeasure& option : layer.options) option.seconds = 0;
  }
}

void RecipeSearch::startFront() {
  const Job& job = job_.state();
  const IrModule& fused = request_.fused.module;
  front_ = {.keys = request_.budget ? keysOf(fused) : ModelKeys{structureKeyOf(fused)},
            .target = job.target,
            .model = job.model,
            .job = job.id,
            .host = job.host,
            .unixTime = unixTime()};
  if (!request_.budget) return;
  request_.fused.context.rounder = rounderFor(front_, job_.database());
  layers_ = layersToChoose(request_.fused, request_.samples, request_.typicalRun, *request_.budget,
                           job_.spentSeconds() + job_.secondsLeft());
  front_.budget = *request_.budget;
  front_.samplesKey = hashOf(request_.samples);
  front_.isCutShort = true;
  front_.layers = unmeasuredLayers(request_.fused, layers_);
  front_.points = {
      {.seconds = 1, .options = std::vector(front_.layers.size(), std::string(kExactArithmetic))}};
}

void RecipeSearch::store() {
  front_.searchSeconds += secondsSince(std::exchange(lastStored_, Clock::now()));
  if (front_.hasBudget() || front_.isGroupingTimed) job_.database().put(front_);
  job_.save();
}

void RecipeSearch::chooseArithmetic() {
  if (!front_.hasBudget()) return;
  const double share = offersBlocks(layers_) ? kArithmeticShareWithBlocks : kArithmeticShare;
  if (!hasArithmetic_) searchArithmetic(share * job_.secondsLeft());
  warnOfWeakEvidence();
  // A review would load the options beside the untuned model.
  isLong_ = !request_.isShard && !isLargeModel(request_.fused.module.graph) &&
            job_.secondsLeft() > kSearchesInLongJob * arithmeticSeconds_ &&
            job_.trialsLeft() > kTrialsPerTaskInLongJob * count(tasks(true).tasks);
}

void RecipeSearch::searchArithmetic(double seconds) {
  const Clock::time_point start = lastStored_ = Clock::now();
  const auto hasChoice = [](const PlanLayer& layer) { return count(layer.options) > 1; };
  if (std::ranges::none_of(front_.layers, hasChoice)) {
    front_.isCutShort = false;
    front_.samples = count(request_.samples);
    return store();
  }
  const auto typical = std::ranges::find_if(request_.samples, [&](const Sample& sample) {
    return std::ranges::count(sample, request_.typicalRun, &SampleRun::point) > 0;
  });
  Progress progress(request_.onProgress);
  hone::searchArithmetic({.fused = request_.fused,
                          .layers = layers_,
                          .samples = request_.samples,
                          .typical = static_cast<int>(typical - request_.samples.begin()),
                          .database = job_.database(),
                          .worker = withinBudget(request_.worker, job_),
                          .needsRecords = isLong_,
                          .seconds = seconds,
                          .store = [&] { store(); },
                          .progress = progress},
                         front_);
  arithmeticSeconds_ = secondsSince(start);
}

void RecipeSearch::warnOfWeakEvidence() const {
  const auto isOpen = [](const PlanLayer& layer) { return layer.decides.empty(); };
  const auto isUnproven = [&](const PlanLayer& layer) {
    return isOpen(layer) && layer.probes == 0;
  };
  const int64_t runs = count(pointsOf(request_.samples)) * front_.samples / count(request_.samples);
  if (front_.layers.empty())
    return request_.onWarning(fmt::format(
        "the model has no float32 product or function to make cheaper, so {} changes nothing",
        front_.budget.flag()));
  if (std::ranges::none_of(front_.layers, isOpen))
    return request_.onWarning(
        fmt::format("every layer decides a branch, an extent or an index, so {} changes nothing; "
                    "cut those off with --output-names",
                    front_.budget.flag()));
  if (front_.samples == 0)
    return request_.onWarning(
        "the samples give nothing but zeros, infinities and NaNs, which show no error, so every "
        "layer stays in float32; give real inputs");
  if (const auto unproven = std::ranges::count_if(front_.layers, isUnproven); unproven > 0) {
    request_.onWarning(fmt::format(
        "no sample shows the error of {} of the {} layers, so those stay in float32; add samples "
        "that reach them",
        unproven, front_.layers.size()));
  }
  if (runs < kAdvisedRuns) {
    request_.onWarning(fmt::format(
        "so few samples say little of other inputs, and the margin is wide; give {} that differ",
        kAdvisedRuns));
  } else if (front_.samples < count(request_.samples)) {
    request_.onWarning(fmt::format(
        "only {} of the {} samples count; the others repeat those, show no error or need more time",
        front_.samples, request_.samples.size()));
  }
}

void RecipeSearch::chooseGrouping(FinalCheck& check) {
  const int64_t trials = job_.trialsLeft() + job_.state().trials;
  if (check.timer() == nullptr || !allowsRegrouping(request_.fused) ||
      trials < kTrialsPerTaskToRegroup * count(tasks(false).tasks))
    return;
  check_ = &check;
  if (!front_.isGroupingTimed) searchGrouping(true);
}

void RecipeSearch::searchGrouping(bool isFirst) {
  lastStored_ = Clock::now();
  if (isFirst) front_.grouping = recipe().grouping();
  const auto isOpen = [&](const Regrouping& place, const Graph& fused) {
    // An encoding that suits one size can cost another much, and only samples tell which come.
    if (place.kind == Regrouping::Kind::Encode && request_.samples.empty()) return false;
    // Of several jobs, the one that tunes its first call decides.
    return request_.foreignTasks.empty() ||
           !isForeign(*bucketsOf(fused[place.calls[0]].function)[0]);
  };
  GroupingSearch search(withChoices(request_.fused, arithmetic()), isOpen, front_, job_,
                        *check_->timer(), [&] { return check_->mustStop(); });
  if (isFirst) search.screen(kGroupingShare * job_.secondsLeft());
  if (!isFirst) search.decide();
  store();
}

void RecipeSearch::review(bool isLast) {
  if (check_ != nullptr && !front_.contested.empty()) searchGrouping(false);
  if (!isLong_) return;
  const SiteChoices before = arithmetic();
  searchArithmetic(isLast ? job_.secondsLeft() / 2 : kReviewShare * job_.secondsLeft());
  if (check_ != nullptr && !isLast && arithmetic() != before) searchGrouping(true);
}

double RecipeSearch::reservedSeconds() const {
  constexpr double kMargin = 2;
  const bool isContested = check_ != nullptr && !front_.contested.empty();
  return (isLong_ ? kMargin * arithmeticSeconds_ : 0) +
         (isContested ? GroupingSearch::secondsToDecide(*check_->timer()) : 0);
}

std::optional<double> RecipeSearch::secondsUntilReview() const {
  // Schedules improve ever more slowly, so the periods grow.
  const double period =
      std::max(kSearchesInLongJob / 2 * arithmeticSeconds_, 2 * job_.spentSeconds());
  const bool fits = std::isfinite(job_.secondsLeft()) && job_.secondsLeft() > 2 * period;
  return isLong_ && fits ? std::optional(period) : std::nullopt;
}

SiteChoices RecipeSearch::arithmetic() const {
  return front_.hasBudget() ? recipeAt(front_, front_.pointFor(front_.budget.bound)).choices
                            : SiteChoices();
}

SiteChoices RecipeSearch::withGrouping(SiteChoices arithmetic) const {
  SiteChoices grouping = front_.isGroupingTimed ? front_.grouping : request_.sharedGrouping;
  if (!front_.isGroupingTimed && (request_.foreignTasks.empty() || !arithmetic.empty())) {
    const PreparedModel ungrouped = withChoices(request_.fused, arithmetic);
    grouping = request_.foreignTasks.empty()
                   ? findGrouping(ungrouped, front_.keys.structure, {&job_.database(), 1})
                   : defaultGrouping(ungrouped);
  }
  arithmetic.merge(grouping);
  return arithmetic;
}

Recipe RecipeSearch::recipe() const { return {withGrouping(arithmetic())}; }

/// For each name of an option, the plan that gives it to all the layers that may yet take it.
std::vector<SiteChoices> RecipeSearch::rivalArithmetics() const {
  std::map<std::string, SiteChoices> byName;
  for (const PlanLayer& layer : front_.layers) {
    for (const OptionMeasure& option : layer.options) {
      if (request_.isShard || isPromising(option, layer, front_.budget))
        byName[option.name][layer.site] = option.name;
    }
  }
  std::vector<SiteChoices> plans;
  for (auto& [name, plan] : byName) plans.push_back(std::move(plan));
  return plans;
}

bool RecipeSearch::isForeign(const Graph& bucket) const {
  return request_.foreignTasks.contains(workloadKeyOf(bucket)) ||
         request_.foreignTasks.contains(workloadKeyOf(withExactArithmetic(bucket)));
}

RecipeTasks RecipeSearch::tasks(bool withRivalArithmetics) const {
  RecipeTasks all;
  std::set<std::string> taken;
  const auto add = [&](const SiteChoices& choices, double share) {
    std::vector<Task> tasks = tasksOf(withChoices(request_.fused, choices).module.graph);
    std::map<std::string, double> calls =
        weighBuckets(tasks, request_.typicalRun, pointsOf(request_.samples));
    for (Task& task : tasks) {
      const std::string& key = task.workload.key;
      if (isForeign(*task.function) || !taken.insert(key).second) continue;
      all.spareWeights[key] = share * calls.try_emplace(key, task.weight).first->second;
      if (share < 1) task.weight = 0;
      all.tasks.push_back(std::move(task));
    }
  };
  add(recipe().choices, 1);
  if (!front_.contested.empty()) {
    for (SiteChoices choices : GroupingSearch::contestants(front_)) {
      choices.merge(arithmetic());
      add(choices, kShareOfContested);
    }
  }
  if (withRivalArithmetics || request_.isShard) {
    for (const SiteChoices& plan : rivalArithmetics()) add(plan, kShareOfRival);
  }
  for (const ParetoPoint& point : front_.points)
    add(withGrouping(recipeAt(front_, point).choices), kShareOfOtherBudget);
  return all;
}

}  // namespace hone
