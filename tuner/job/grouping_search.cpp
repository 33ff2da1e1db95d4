#include "tuner/job/grouping_search.h"

#include "compiler/passes/regroup.h"
#include "compiler/support/wall_clock.h"
#include "tuner/apply/stored_grouping.h"
#include "tuner/apply/stored_plan.h"

namespace hone {
namespace {

/// The most builds beside the plain one. Each holds options that share no call.
constexpr int kMostRivals = 5;

/// An option that is this much faster wins without tuning, which seldom gains as much.
constexpr double kDecisiveSpeedup = 1.2;
/// A closer one is tuned if it is at least this fast, and its calls are this share of the model.
constexpr double kHopefulSpeedup = 1.0;
constexpr double kWorthwhileShare = 0.02;
/// Timing the tuned options again may take this share of the time that is left.
constexpr double kDecidingShare = 0.12;

SiteChoices joined(SiteChoices grouping, const SiteChoices& more) {
  grouping.insert(more.begin(), more.end());
  return grouping;
}

}  // namespace

bool GroupingSearch::Option::excludes(const Option& other) const {
  return std::ranges::any_of(calls, [&](NodeId call) { return other.calls.contains(call); });
}

std::vector<double> GroupingSearch::Rival::timesOf(const Option& option) const {
  return build.timesOf([&](int call) { return option.calls.contains(origins[call]); });
}

GroupingSearch::GroupingSearch(const PreparedModel& fused, RunningJob& job, ModelTimer& timer,
                               std::function<bool()> mustStop)
    : fused_(fused),
      job_(job),
      timer_(timer),
      mustStop_(std::move(mustStop)),
      structureKey_(structureKeyOf(fused.module.graph)) {
  std::map<std::pair<std::string, std::string>, std::set<NodeId>> places;
  for (const Regrouping& place : regroupingsOf(fused.module.graph))
    places[{place.site, place.option}].insert(place.calls.begin(), place.calls.end());
  for (auto& [names, calls] : places)
    options_.push_back({names.first, names.second, std::move(calls)});
  const std::vector<Grouping> stored = job.database().groupings(structureKey_);
  if (const auto own = std::ranges::find(stored, job.state().id, &Grouping::job);
      own != stored.end())
    choice_ = *own;
}

GroupingSearch::Rival GroupingSearch::build(SiteChoices grouping) const {
  PreparedModel model = fused_;
  model.context.choices = std::move(grouping);
  Regrouped regrouped = regroup(fused_.module.graph, model.context);
  model.module.graph = std::move(regrouped.graph);
  const Coverage coverage =
      applyBest(tasksOf(model.module.graph), model.target, model.context, {&job_.database(), 1});
  Rival rival{timer_.build(std::move(model), coverage)};
  // A step, such as a routine, is timed as a call too, and has no key.
  auto origin = regrouped.origins.begin();
  for (const std::string& key : rival.build.callKeys)
    rival.origins.push_back(key.empty() ? kNoNode : *origin++);
  return rival;
}

/// Times `base`, which follows `grouping`, in turn with a build for each set of further options.
bool GroupingSearch::measure(Rival& base, const SiteChoices& grouping,
                             const std::vector<std::vector<Option*>>& sets) {
  std::vector<Rival> rivals;
  rivals.reserve(sets.size());
  std::vector<TimedBuild*> builds{&base.build};
  for (const std::vector<Option*>& set : sets) {
    SiteChoices choices = grouping;
    for (const Option* option : set) choices[option->site] = option->name;
    builds.push_back(&rivals.emplace_back(build(std::move(choices))).build);
  }
  if (!timer_.time(builds, mustStop_) || mustStop_()) return false;
  for (int number = 0; number < count(sets); ++number) {
    for (Option* option : sets[number])
      option->times = {base.timesOf(*option), rivals[number].timesOf(*option)};
  }
  return true;
}

/// Deals the options, in order, to the first set that they do not exclude.
std::vector<std::vector<GroupingSearch::Option*>> GroupingSearch::compatibleSets(int most) {
  std::vector<std::vector<Option*>> sets(most);
  for (Option& option : options_) {
    const auto fits = [&](const std::vector<Option*>& set) {
      return std::ranges::none_of(set,
                                  [&](const Option* other) { return option.excludes(*other); });
    };
    if (const auto set = std::ranges::find_if(sets, fits); set != sets.end())
      set->push_back(&option);
  }
  std::erase(sets, std::vector<Option*>());
  return sets;
}

void GroupingSearch::screen(double seconds) {
  if (choice_ || options_.empty()) return;
  int most = kMostRivals;
  while (most > 0 && timer_.secondsFor(most + 1, most + 1) > seconds) --most;
  if (most == 0) return;
  Rival base = build({});
  int laps = 0;
  if (!timer_.time({&base.build}, [&] { return laps++ > 0; })) return;
  // A default option comes first, since leaving it out would undo it.
  const SiteChoices preferred = defaultGrouping(fused_);
  std::ranges::stable_sort(options_, std::greater(), [&](const Option& option) {
    return std::pair(contains(preferred, SiteChoices::value_type(option.site, option.name)),
                     base.timesOf(option)[0]);
  });
  if (measure(base, {}, compatibleSets(most))) choose(median(base.build.whole));
}

void GroupingSearch::choose(double modelSeconds) {
  std::vector<const Option*> ranked;
  for (const Option& option : options_) {
    if (!option.times.after.empty() && option.times.speedup() > kHopefulSpeedup)
      ranked.push_back(&option);
  }
  std::ranges::stable_sort(ranked, std::greater(), &Option::savedSeconds);
  std::vector<const Option*> taken;
  SiteChoices choices;
  SiteChoices contested;
  const bool canDecideLater = decidingSeconds() <= kDecidingShare * job_.secondsLeft();
  for (const Option* option : ranked) {
    const bool isFaster = option->times.isClearlyFaster();
    const bool isDecided =
        isFaster && (!canDecideLater || option->times.speedup() >= kDecisiveSpeedup);
    const bool isWorthTuning =
        canDecideLater && median(option->times.before) >= kWorthwhileShare * modelSeconds;
    if (!(isDecided || isWorthTuning) ||
        std::ranges::any_of(taken, [&](const Option* other) { return option->excludes(*other); }))
      continue;
    taken.push_back(option);
    if (isFaster) choices[option->site] = option->name;
    if (!isDecided) contested[option->site] = option->name;
  }
  store(std::move(choices), std::move(contested));
}

SiteChoices GroupingSearch::settled() const {
  SiteChoices grouping = choice_.value().choices;
  for (const auto& [site, option] : choice_.value().contested) grouping.erase(site);
  return grouping;
}

std::vector<Task> GroupingSearch::rivalTasks() const {
  if (!choice_ || choice_->contested.empty()) return {};
  std::set<std::string> known;
  for (const Task& task : tasksOf(withChoices(fused_, choice_->choices).module.graph))
    known.insert(task.workload.key);
  std::vector<Task> rivals;
  for (const SiteChoices& grouping : {settled(), joined(settled(), choice_->contested)}) {
    for (Task& task : tasksOf(withChoices(fused_, grouping).module.graph)) {
      if (known.insert(task.workload.key).second) rivals.push_back(std::move(task));
    }
  }
  return rivals;
}

double GroupingSearch::decidingSeconds() const { return timer_.secondsFor(2 * kTunedBuild, 2); }

double GroupingSearch::reservedSeconds() const {
  return choice_ && !choice_->contested.empty() ? decidingSeconds() : 0;
}

void GroupingSearch::decide() {
  if (!choice_ || choice_->contested.empty() || reservedSeconds() > job_.secondsLeft()) return;
  std::vector<Option*> contested;
  for (Option& option : options_) {
    if (contains(choice_->contested, SiteChoices::value_type(option.site, option.name)))
      contested.push_back(&option);
  }
  SiteChoices choices = settled();
  Rival base = build(choices);
  if (!measure(base, choices, {contested})) return;
  // A close call keeps its first answer, since those tasks had more of the tuning.
  for (const Option* option : contested) {
    const bool wasTaken = choice_->choices.contains(option->site);
    if (wasTaken ? option->times.speedup() > 1 : option->times.isClearlyFaster())
      choices[option->site] = option->name;
  }
  store(std::move(choices), {});
}

void GroupingSearch::store(SiteChoices choices, SiteChoices contested) {
  const Job& job = job_.state();
  choice_ = {structureKey_, job.target, job.model,          job.id,
             job.host,      unixTime(), std::move(choices), std::move(contested)};
  job_.database().put(*choice_);
}

}  // namespace hone
