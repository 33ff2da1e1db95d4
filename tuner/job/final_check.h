#pragma once

#include "tuner/job/model_timer.h"
#include "tuner/job/running_job.h"

namespace hone {

/// Of a budget, for the last round's building, the summary and the last write.
constexpr double kClosingSeconds = 0.25;

/// The same, but it also stops when the job's time is up.
WorkerOptions withinBudget(WorkerOptions worker, RunningJob& job);

/// Times each task's finalists inside the model, and the tuned model beside the untuned one, within
/// a job's budget.
class FinalCheck {
 public:
  using Say = std::function<void(const std::string&)>;

  /// Builds `untuned` with its default schedules, unless that would crowd out the tuning. `worker`
  /// leads to `device`, and its mustStop tells of an interrupt. `prepareSeconds` is what preparing
  /// the model took.
  FinalCheck(const PreparedModel& untuned, RunningJob& job, const Device& device,
             const WorkerOptions& worker, double prepareSeconds, const Point& run = {},
             const std::vector<Tensor>& inputs = {});

  /// Null if the model cannot be timed.
  ModelTimer* timer() { return untuned_ ? &timer_ : nullptr; }
  bool mustStop() const { return isInterrupted_() || job_.secondsLeft() < kClosingSeconds; }

  /// Enough for runners-up and a second comparison, where that is a small part of the budget.
  double reservedSeconds() const;

  /// `model` may follow another plan than the untuned one. Stores the times in the job. `say` is
  /// told what the check changed, and why if there are no times.
  std::optional<PairedTimes> run(const PreparedModel& model, const Say& say);

 private:
  bool hasTimeFor(int built, int timed) const;
  bool holdContests(const PreparedModel& model, int others, const Say& say);

  RunningJob& job_;
  std::function<bool()> isInterrupted_;
  std::string obstacle_ = "The budget was too short to time the whole model.";
  ModelTimer timer_;
  std::optional<TimedBuild> untuned_;
  std::optional<PairedTimes> times_;
};

}  // namespace hone
