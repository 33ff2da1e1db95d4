#pragma once

#include "tuner/job/model_timer.h"
#include "tuner/job/running_job.h"

namespace hone {

/// Of a budget, for the last round's building, the summary and the last write.
constexpr double kClosingSeconds = 0.25;

/// Revokes the winners of `job` that won alone but lose in the model: those that are clearly slower
/// there, and, if the whole model is, all that are not faster. Returns the names of their tasks.
std::vector<std::string> revokeLosers(const ModelTimes& times, const Coverage& tuned,
                                      const Job& job, Database& database);

/// The whole model's time, tuned and untuned, within a job's budget.
class FinalCheck {
 public:
  /// Builds the untuned model, unless that would crowd out the tuning. `worker` leads to `device`,
  /// and its mustStop tells of an interrupt. `prepareSeconds` is what preparing the model took.
  /// If `model` follows a plan, `exact` is the model without it, which then counts as the untuned
  /// one.
  FinalCheck(const PreparedModel& model, RunningJob& job, const Device& device,
             const WorkerOptions& worker, double prepareSeconds,
             const PreparedModel* exact = nullptr);

  /// Enough for a second comparison, where that is a small part of the budget.
  double reservedSeconds() const;

  /// Revokes the losers, and stores the times in the job. `say` is told why if there are none.
  std::optional<PairedTimes> run(const std::function<void(const std::string&)>& say);

 private:
  double neededSeconds() const;
  std::optional<ModelTimes> compare();

  const PreparedModel& model_;
  std::vector<Task> tasks_;
  RunningJob& job_;
  std::function<bool()> isInterrupted_;
  std::string obstacle_ = "The budget was too short to time the whole model.";
  std::optional<ModelTimer> timer_;
  Coverage tuned_;
};

}  // namespace hone
