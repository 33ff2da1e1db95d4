#pragma once

#include "tuner/job/options.h"
#include "tuner/job/running_job.h"
#include "tuner/measure/noise.h"
#include "tuner/measure/roofline.h"

namespace hone {

/// The best kernel of a task.
struct Standing {
  double seconds = 0;
  double speedup = 1;
  Demand demand;
};

struct RoundResult {
  std::vector<Trial> trials;
  std::optional<Standing> best;
  bool hasLeads = false;
  WorkerLoad load;  ///< Of the whole job so far.
};

/// Keeps the budget and the status of a job and stores its rounds, wherever those are measured.
class Ledger {
 public:
  Ledger(const std::vector<Task>& tasks, RunningJob& job, const TuneOptions& options);

  const TuneStatus& status() const { return status_; }
  TaskStatus& task(int number) { return status_.tasks[number]; }

  double secondsLeft() const { return job_.secondsLeft() - options_.reservedSeconds; }
  bool mustStop() const { return options_.isInterrupted() || secondsLeft() <= 0; }
  /// Whether a further round may begin.
  bool isOpen() const;
  bool isRefining() const;

  /// A job that goes on must not draw the same random candidates again.
  uint64_t seedOf(int number) const;

  /// The trials that the next round of this task should have, of `available`; 0 if time is too
  /// short.
  int roundSize(int number, int64_t available) const;
  void notePace(int number, int trials, double seconds);

  /// A round that could not be built. A few of them end the task.
  void noteBroken(int number, const std::string& problem);

  bool hasRoofline() const { return roofline_.has_value(); }
  /// Without one, no task ever counts as finished, which costs only time.
  void setRoofline(const std::optional<Roofline>& roofline);

  /// Stores the trials together with the job's state, and reports the round.
  void record(int number, RoundResult& round);

  /// Calls `rounds`. If the job cannot go on, the result says why.
  TuneStatus run(const std::function<void()>& rounds);

 private:
  struct Effort {
    double secondsPerTrial = 0;
    int brokenRounds = 0;
  };

  void correctScale(TaskStatus& task, const std::vector<Trial>& trials);
  void advance(int number, const RoundResult& round);

  const std::vector<Task>& tasks_;
  RunningJob& job_;
  const TuneOptions& options_;
  TuneStatus status_;
  std::vector<Effort> efforts_;
  std::optional<Roofline> roofline_;
  NoiseMeter noise_;
  double slowestTrialSeconds_ = 0.05;  ///< Stands for a task that has had no round yet.
  bool warnedOfNoise_ = false;
};

}  // namespace hone
