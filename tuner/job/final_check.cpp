#include "tuner/job/final_check.h"

namespace hone {
namespace {

constexpr double kLargestShare = 0.25;

}  // namespace

std::vector<std::string> revokeLosers(const ModelTimes& times, const Coverage& tuned,
                                      const Job& job, Database& database) {
  constexpr double kLeastGain = 1.02;
  const auto isFound = [&](const Trial& trial) { return trial.job == job.id && trial.speedup > 1; };
  std::vector<std::string> names;
  for (const AppliedTask& applied : tuned.tasks) {
    const Workload& workload = applied.task.workload;
    if (!applied.isExact() || !isFound(*applied.record) || !times.tasks.contains(workload.key))
      continue;
    const PairedTimes& own = times.tasks.at(workload.key);
    const bool sharesBlame = times.whole.isClearlySlower() && median(own.speedups()) < kLeastGain;
    if (!own.isClearlySlower() && !sharesBlame) continue;
    database.transaction([&] {
      for (const Trial& winner : database.best(workload.key, job.target, Database::kAll)) {
        if (isFound(winner))
          database.revoke(workload.key, job.target, winner.id, "no faster inside its model");
      }
    });
    names.push_back(workload.name);
  }
  return names;
}

FinalCheck::FinalCheck(const PreparedModel& model, RunningJob& job, const Device& device,
                       const WorkerOptions& worker, double prepareSeconds,
                       const PreparedModel* exact)
    : model_(model),
      tasks_(tasksOf(model.module.graph)),
      job_(job),
      isInterrupted_(worker.mustStop) {
  if (!ModelTimer::canTime(model, device)) {
    obstacle_ = "The whole model needs an external library, so it was not timed.";
    return;
  }
  // Building takes about as long as preparing did, several times over.
  constexpr double kBuildOverPrepare = 6;
  constexpr double kSecondsPerCKernel = 0.5;
  const double guess = 0.5 + kBuildOverPrepare * prepareSeconds +
                       (model.target.isC() ? kSecondsPerCKernel * count(tasks_) : 0);
  if (guess > kLargestShare * job.secondsLeft()) return;
  WorkerOptions bounded = worker;
  bounded.mustStop = [this] { return isInterrupted_() || job_.secondsLeft() < 0; };
  try {
    timer_.emplace(model, applyBest(tasks_, model.target, model.context, {}), bounded);
    if (exact != nullptr && neededSeconds() <= kLargestShare * job.secondsLeft())
      timer_->addBaseline(*exact,
                          applyBest(tasksOf(exact->module.graph), model.target, model.context, {}));
    if (neededSeconds() > kLargestShare * job.secondsLeft()) timer_.reset();
  } catch (const Stopped&) {
    timer_.reset();
  }
}

double FinalCheck::neededSeconds() const {
  constexpr double kMargin = 1.3;
  return kMargin * timer_->expectedSeconds();
}

double FinalCheck::reservedSeconds() const {
  constexpr double kSmallShare = 0.08;
  if (!timer_) return 0;
  return std::clamp(kSmallShare * job_.secondsLeft(), neededSeconds(), 2 * neededSeconds());
}

std::optional<ModelTimes> FinalCheck::compare() try {
  if (!timer_ || timer_->expectedSeconds() > job_.secondsLeft()) return std::nullopt;
  tuned_ = applyBest(tasks_, model_.target, model_.context, {&job_.database(), 1});
  ModelTimes times = timer_->compare(
      tuned_, [&] { return isInterrupted_() || job_.secondsLeft() < kClosingSeconds; });
  return times.whole.after.empty() ? std::nullopt : std::optional(std::move(times));
} catch (const Stopped&) {
  return std::nullopt;
}

std::optional<PairedTimes> FinalCheck::run(const std::function<void(const std::string&)>& say) {
  std::optional<ModelTimes> times = compare();
  if (times) {
    const std::vector<std::string> losers =
        revokeLosers(*times, tuned_, job_.state(), job_.database());
    for (const std::string& name : losers)
      say(fmt::format("Revoked this job's winners for {}: they are no faster inside the model.",
                      name));
    if (!losers.empty()) times = compare();
    obstacle_ = "No time was left to time the whole model again.";
  }
  if (!times) {
    if (!isInterrupted_()) say(obstacle_);
    return std::nullopt;
  }
  if (!times->baseline.empty()) times->whole.before = times->baseline;
  job_.state().untunedSeconds = median(times->whole.before);
  job_.state().tunedSeconds = median(times->whole.after);
  return times->whole;
}

}  // namespace hone
