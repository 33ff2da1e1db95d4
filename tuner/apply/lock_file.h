#pragma once

#include "compiler/support/json.h"
#include "tuner/apply/apply_best.h"
#include "tuner/apply/stored_plan.h"

namespace hone {

/// A task, its match and its record, as lock files, packages and reports all begin it. It names no
/// path, so that builds in different folders are equal.
Json describe(const AppliedTask& applied);

/// As lock files and reports hold it.
Json toJson(const MeasuredPlan& plan);

/// Describes every task, as the text that a package holds.
std::string describeTasks(const Coverage& coverage);

/// The schedule of every task of one build, as JSON with a line for each step.
class LockFile {
 public:
  static std::string print(const Coverage& coverage, const PreparedModel& model,
                           const std::optional<MeasuredPlan>& plan = {});

  explicit LockFile(std::string path);

  /// Gives `request` the target and the pass options of the lock, where it has none.
  void complete(BuildRequest& request) const;

  /// The plan, if it has one. Fails unless that is for `model`, which was prepared without it.
  std::optional<MeasuredPlan> planFor(const PreparedModel& model) const;

  const GraphPlan& grouping() const { return grouping_; }

  /// Fails unless the lock is for this target, and has a trace that replays for every task.
  Coverage apply(const std::vector<Task>& tasks, const PreparedModel& model) const;

 private:
  struct Pin {
    std::string trace;
    Match match = Match::Default;
    std::optional<Trial> record;
  };

  void read(const Json& json);
  Coverage pinned(const std::vector<Task>& tasks, const Target& target, int variant) const;

  std::string path_;
  std::string target_;
  std::vector<std::string> variants_;  ///< The targets after the first.
  std::string precision_;
  std::optional<MeasuredPlan> plan_;
  GraphPlan grouping_;
  bool linkParams_ = false;
  bool keepsBytes_ = false;
  bool hasCompactWeights_ = false;
  int64_t codegenVersion_ = 0;
  bool precedesMends_ = false;                       ///< Release 0.1 wrote it.
  std::map<std::pair<std::string, int>, Pin> pins_;  ///< By workload key and variant.
};

}  // namespace hone
