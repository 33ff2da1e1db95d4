#include "tuner/recipe/grouping_search.h"

#include "compiler/passes/regroup.h"
#include "tuner/apply/recipe.h"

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

}  // namespace

bool GroupingSearch::Option::excludes(const Option& other) const {
  return std::ranges::any_of(calls, [&](NodeId call) { return other.calls.contains(call); });
}

std::vector<double> GroupingSearch::Rival::timesOf(const Option& option) const {
  return build.timesOf([&](int call) {
    const auto origin = origins.find(build.callNodes[call]);
    return origin != origins.end() && option.calls.contains(origin->second);
  });
}

std::vector<std::string> GroupingSearch::Rival::tracesOf(const Option& option) const {
  std::vector<std::string> own;
  for (int call = 0; call < count(build.callKeys); ++call) {
    const std::string& key = build.callKeys[call];
    if (!key.empty() && option.calls.contains(origins.at(build.callNodes[call])))
      own.push_back(traces.at(key));
  }
  return own;
}

GroupingSearch::GroupingSearch(PreparedModel ungrouped, const Filter& isOpen, ParetoFront& front,
                               RunningJob& job, ModelTimer& timer, std::function<bool()> mustStop)
    : ungrouped_(std::move(ungrouped)),
      front_(front),
      job_(job),
      timer_(timer),
      mustStop_(std::move(mustStop)),
      others_(front.grouping) {
  const Graph& graph = ungrouped_.module.graph;
  std::map<std::pair<std::string, std::string>, Option> all;
  std::set<std::string> closed;
  for (const Regrouping& place : regroupingsOf(graph)) {
    Option& option =
        all.try_emplace({place.site, place.option}, place.site, place.option).first->second;
    option.calls.insert(place.calls.begin(), place.calls.end());
    option.isEncoding = place.kind == Regrouping::Kind::Encode;
    if (!isOpen(place, graph)) closed.insert(place.site);
  }
  for (auto& [names, option] : all) {
    if (closed.contains(option.site)) continue;
    others_.erase(option.site);
    options_.push_back(std::move(option));
  }
}

GroupingSearch::Rival GroupingSearch::build(SiteChoices grouping) const {
  PreparedModel model = ungrouped_;
  model.context.choices = std::move(grouping);
  Regrouped regrouped = regroup(ungrouped_.module.graph, model.context);
  model.module.graph = std::move(regrouped.graph);
  Rival rival;
  for (NodeId id = 0; id < model.module.graph.size(); ++id) {
    const Node& node = model.module.graph[id];
    if (node.kind == Node::Kind::Call && node.type.elements() > 0)
      rival.origins.emplace(id, regrouped.origins.at(rival.origins.size()));
  }
  const Coverage coverage =
      applyBest(tasksOf(model.module.graph), model.target, model.context, {&job_.database(), 1});
  for (const AppliedTask& applied : coverage.tasks)
    rival.traces[applied.task.workload.key] = print(applied.trace);
  rival.build = timer_.build(std::move(model), coverage);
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
    for (Option* option : sets[number]) {
      // An encoding may be the one that the default has.
      const bool isSame =
          option->isEncoding && base.tracesOf(*option) == rivals[number].tracesOf(*option);
      option->times = {base.timesOf(*option), (isSame ? base : rivals[number]).timesOf(*option)};
    }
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
  if (options_.empty()) return;
  int most = std::min(kMostRivals, timer_.mostBuilds - 1);
  while (most > 0 && timer_.secondsFor(most + 1, most + 1) > seconds) --most;
  if (most == 0) return;
  Rival base = build(others_);
  int laps = 0;
  if (!timer_.time({&base.build}, [&] { return laps++ > 0; })) return;
  // A default option comes first, since leaving it out would undo it.
  const SiteChoices preferred = defaultGrouping(ungrouped_);
  std::ranges::stable_sort(options_, std::greater(), [&](const Option& option) {
    return std::pair(contains(preferred, SiteChoices::value_type(option.site, option.name)),
                     base.timesOf(option)[0]);
  });
  if (measure(base, others_, compatibleSets(most))) choose(median(base.build.whole));
}

void GroupingSearch::choose(double modelSeconds) {
  std::vector<const Option*> ranked;
  for (const Option& option : options_) {
    if (!option.times.after.empty() && option.times.speedup() > kHopefulSpeedup)
      ranked.push_back(&option);
  }
  std::ranges::stable_sort(ranked, std::greater(), &Option::savedSeconds);
  std::vector<const Option*> taken;
  front_.grouping = others_;
  front_.contested.clear();
  front_.isGroupingTimed = true;
  const bool canDecideLater = secondsToDecide(timer_) <= kDecidingShare * job_.secondsLeft();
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
    if (isFaster) front_.grouping[option->site] = option->name;
    if (!isDecided) front_.contested[option->site] = option->name;
  }
}

std::vector<SiteChoices> GroupingSearch::contestants(const ParetoFront& front) {
  SiteChoices without = front.grouping;
  SiteChoices with = front.grouping;
  for (const auto& [site, option] : front.contested) {
    without.erase(site);
    with[site] = option;
  }
  return {without, with};
}

double GroupingSearch::secondsToDecide(const ModelTimer& timer) {
  return timer.secondsFor(2 * kTunedBuild, 2);
}

void GroupingSearch::decide() {
  if (front_.contested.empty() || secondsToDecide(timer_) > job_.secondsLeft()) return;
  std::vector<Option*> contested;
  for (Option& option : options_) {
    if (contains(front_.contested, SiteChoices::value_type(option.site, option.name)))
      contested.push_back(&option);
  }
  SiteChoices choices = contestants(front_)[0];
  Rival base = build(choices);
  if (!measure(base, choices, {contested})) return;
  // A close call keeps its first answer, since those tasks had more of the tuning.
  for (const Option* option : contested) {
    const bool wasTaken = front_.grouping.contains(option->site);
    if (wasTaken ? option->times.speedup() > 1 : option->times.isClearlyFaster())
      choices[option->site] = option->name;
  }
  front_.grouping = std::move(choices);
  front_.contested.clear();
}

}  // namespace hone
