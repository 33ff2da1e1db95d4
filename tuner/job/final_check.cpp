#include "tuner/job/final_check.h"

#include "compiler/ops/control.h"
#include "tuner/apply/stored_trace.h"
#include "tuner/job/finalists.h"

namespace hone {
namespace {

/// Of the budget: what one comparison may take, and what is kept for more than one.
constexpr double kLargestShare = 0.25;
constexpr double kSmallShare = 0.12;

/// The builds in which runners-up take the place of the best records.
constexpr int kMostRunnersUp = 2;

/// The tasks of a model with a record each from this host, whose trials therefore compare.
bool canBeContested(const AppliedTask& applied, const Database& database) {
  return applied.isExact() && database.isFromHome(applied.record.value());
}

/// By workload key.
using Rivals = std::map<std::string, std::vector<Trial>>;

/// Takes each task's rival number `place` where it has one. Nothing if no task has.
std::optional<Coverage> withRivals(Coverage coverage, const Rivals& rivals, int place) {
  bool differs = false;
  for (AppliedTask& applied : coverage.tasks) {
    const auto found = rivals.find(applied.task.workload.key);
    if (found == rivals.end() || place >= count(found->second)) continue;
    applied.trace = *parseTrace(found->second[place].trace);
    differs = true;
  }
  return differs ? std::optional(std::move(coverage)) : std::nullopt;
}

/// A runner-up that wins is stored as a trial, so each contested task needs one left in the budget.
Rivals rivalsOf(const Coverage& tuned, const Target& target, RunningJob& job, int limit) {
  Rivals rivals;
  for (const AppliedTask& applied : tuned.tasks) {
    if (limit == 0 || count(rivals) >= job.trialsLeft()) break;
    if (!canBeContested(applied, job.database())) continue;
    const std::string& key = applied.task.workload.key;
    std::vector<Trial>& trials = rivals[key] =
        runnersUp(job.database(), key, target, applied.record.value(), limit);
    const SearchSpace space(*applied.task.function, target);
    const TraceReader reader(space);
    std::erase_if(trials, [&](const Trial& trial) {
      Result<Candidate> replayed = reader.replay(trial.trace);
      return !replayed || !replayed->hasCode(trial.codeHash);
    });
  }
  return rivals;
}

bool isAllowed(const Ranges& ranges, const Point& run) {
  return std::ranges::all_of(ranges.requirements, [&](const Requirement& one) {
    const int64_t slack = (one.greater - one.lesser).at(run);
    if (one.checkpoint > 0) return true;
    return one.isEquality ? slack == 0 : slack >= 0;
  });
}

}  // namespace

WorkerOptions withinBudget(WorkerOptions worker, RunningJob& job) {
  worker.mustStop = [isInterrupted = worker.mustStop, &job] {
    return isInterrupted() || job.secondsLeft() < 0;
  };
  return worker;
}

FinalCheck::FinalCheck(const PreparedModel& untuned, RunningJob& job, const Device& device,
                       const WorkerOptions& worker, double prepareSeconds, const Point& run,
                       const std::vector<Tensor>& inputs)
    : job_(job), isInterrupted_(worker.mustStop), timer_(withinBudget(worker, job), run, inputs) {
  if (!ModelTimer::canTime(untuned, device)) {
    obstacle_ = "The whole model needs an external library, so it was not timed.";
    return;
  }
  if (inputs.empty() && isDataDependent(untuned.module.graph)) {
    obstacle_ = "The whole model was not timed, since it is data-dependent; give --sample-inputs.";
    return;
  }
  // Building takes about as long as preparing did, several times over.
  constexpr double kBuildOverPrepare = 6;
  constexpr double kSecondsPerCKernel = 0.5;
  const std::vector<Task> tasks = tasksOf(untuned.module.graph);
  const double guess = 0.5 + kBuildOverPrepare * prepareSeconds +
                       (untuned.target.isC() ? kSecondsPerCKernel * count(tasks) : 0);
  if (!isAllowed(untuned.module.ranges, timer_.runOf(untuned))) {
    obstacle_ =
        "The whole model was not timed, since it refuses the middle of its ranges; give "
        "--sample-inputs.";
    return;
  }
  if (guess > kLargestShare * job.secondsLeft()) return;
  try {
    untuned_ = timer_.build(untuned, applyBest(tasks, untuned.target, untuned.context, {}));
    if (timer_.secondsFor(1, 2) > kLargestShare * job.secondsLeft()) untuned_.reset();
  } catch (const Stopped&) {
    untuned_.reset();
  }
}

double FinalCheck::reservedSeconds() const {
  if (!untuned_) return 0;
  const double most = timer_.secondsFor(kTunedBuild * (2 + kMostRunnersUp), 4 + kMostRunnersUp);
  return std::clamp(kSmallShare * job_.secondsLeft(), timer_.secondsFor(kTunedBuild, 2), most);
}

bool FinalCheck::hasTimeFor(int built, int timed) const {
  return timer_.secondsFor(built, timed) <= job_.secondsLeft();
}

/// Times the best records beside the untuned model and `others` builds of runners-up. Returns
/// whether that changed a record, which then leaves no times.
bool FinalCheck::holdContests(const PreparedModel& model, int others, const Say& say) {
  Database& database = job_.database();
  const Coverage tuned =
      applyBest(tasksOf(model.module.graph), model.target, model.context, {&database, 1});
  Rivals rivals = rivalsOf(tuned, model.target, job_, others);
  TimedBuild best = timer_.build(model, tuned);
  std::deque<TimedBuild> rivalBuilds;
  std::vector<TimedBuild*> builds{&untuned_.value(), &best};
  for (int place = 0; place < others && hasTimeFor(2, count(builds) + 3); ++place) {
    if (const std::optional<Coverage> coverage = withRivals(tuned, rivals, place))
      builds.push_back(&rivalBuilds.emplace_back(timer_.build(model, *coverage)));
  }
  if (!timer_.time(builds, [&] { return mustStop(); })) return false;
  const PairedTimes whole{builds[0]->whole, best.whole};

  bool hasChanged = false;
  for (const AppliedTask& applied : tuned.tasks) {
    if (!canBeContested(applied, database)) continue;
    const std::string& key = applied.task.workload.key;
    if (!contains(best.callKeys, key)) continue;
    Contest contest{best.timesOf(key), builds[0]->timesOf(key)};
    // Under another plan, the untuned model may call the task more often or less.
    if (std::ranges::count(best.callKeys, key) != std::ranges::count(builds[0]->callKeys, key))
      contest.untuned.clear();
    for (int place = 0; place < count(rivalBuilds) && place < count(rivals[key]); ++place)
      contest.others.emplace_back(rivals[key][place], rivalBuilds[place].timesOf(key));
    const std::string change =
        settleContest(contest, applied, whole.isClearlySlower(), job_.state(), database);
    if (!change.empty()) say(change);
    hasChanged = hasChanged || !change.empty();
  }
  times_ = hasChanged ? std::nullopt : std::optional(whole);
  return hasChanged;
}

std::optional<PairedTimes> FinalCheck::run(const PreparedModel& model, const Say& say) {
  constexpr int kMostComparisons = 4;
  try {
    // The first is tried even if it may not fit, since the job has nothing else to do.
    for (int done = 0; untuned_ && done < kMostComparisons && (done == 0 || hasTimeFor(1, 1));
         ++done) {
      if (!holdContests(model, done == 0 ? std::min(kMostRunnersUp, timer_.mostBuilds - 1) : 0,
                        say))
        break;
      obstacle_ = "No time was left to time the whole model again.";
    }
  } catch (const Stopped&) {
    times_.reset();
  }
  if (!times_) {
    if (!isInterrupted_()) say(obstacle_);
    return std::nullopt;
  }
  job_.state().untunedSeconds = median(times_->before);
  job_.state().tunedSeconds = median(times_->after);
  return times_;
}

}  // namespace hone
