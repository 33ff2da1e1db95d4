#pragma once

#include <set>

#include "compiler/passes/arithmetic.h"
#include "tuner/apply/recipe.h"
#include "tuner/device/samples.h"
#include "tuner/job/final_check.h"

namespace hone {

struct RecipeRequest {
  PreparedModel fused;
  std::optional<ErrorBudget> budget;
  const std::vector<Sample>& samples;
  Point typicalRun;
  /// The workloads of the model that other jobs tune, and the grouping that all those are of.
  std::set<std::string> foreignTasks;
  SiteChoices sharedGrouping;
  bool isShard = false;  ///< Another job's arithmetic may be the one that is built.
  WorkerOptions worker;
  std::function<void(const std::string&)> onWarning;
  std::function<void(const std::string&)> onProgress;
};

/// The tasks of a recipe, and with a weight of 0 those of its rivals.
struct RecipeTasks {
  std::vector<Task> tasks;
  std::map<std::string, double> spareWeights;  ///< As in TuneOptions.
};

/// What a job chooses for its model as a whole, before it tunes the tasks and again afterwards. The
/// arithmetic comes first, since what a grouping gains depends on that, and no grouping changes an
/// error. All is stored as it goes.
class RecipeSearch {
 public:
  /// Goes on from what this job has stored, or else an earlier one on the same samples.
  RecipeSearch(RecipeRequest request, RunningJob& job);

  /// These do nothing that the job has done before it was resumed. `check` has the model's timer.
  void chooseArithmetic();
  void chooseGrouping(FinalCheck& check);

  /// Chooses again, with the schedules that have been found. Unless `isLast`, the tasks of what it
  /// chooses will be tuned.
  void review(bool isLast);

  /// What the last review needs.
  double reservedSeconds() const;
  /// How long to tune before the next review, if there should be one before the last.
  std::optional<double> secondsUntilReview() const;

  const ParetoFront& front() const { return front_; }
  Recipe recipe() const;
  /// The model under that recipe.
  PreparedModel model() const { return withChoices(request_.fused, recipe().choices); }
  RecipeTasks tasks() const { return tasks(isLong_); }

 private:
  void startFront();
  void searchArithmetic(double seconds);
  void warnOfWeakEvidence() const;
  void searchGrouping(bool isFirst);
  void store();

  SiteChoices arithmetic() const;
  SiteChoices withGrouping(SiteChoices arithmetic) const;
  std::vector<SiteChoices> rivalArithmetics() const;
  RecipeTasks tasks(bool withRivalArithmetics) const;
  bool isForeign(const Graph& bucket) const;

  RecipeRequest request_;
  RunningJob& job_;
  FinalCheck* check_ = nullptr;  ///< Null unless groupings can be timed.
  std::vector<Layer> layers_;
  ParetoFront front_;
  bool hasArithmetic_ = false;
  bool isLong_ =
      false;  ///< There is time to tune the rivals of its arithmetic, and to choose again.
  double arithmeticSeconds_ = 0;  ///< That its latest search took.
  Clock::time_point lastStored_ = Clock::now();
};

}  // namespace hone
