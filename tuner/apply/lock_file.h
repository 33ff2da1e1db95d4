#pragma once

#include "compiler/support/json.h"
#include "tuner/apply/apply_best.h"
#include "tuner/apply/recipe.h"
#include "tuner/apply/stored_trace.h"

namespace hone {

/// A task, its match and its record, as lock files, packages and reports all begin it. It names no
/// path, so that builds in different folders are equal.
Json describe(const AppliedTask& applied);

/// As lock files and reports hold it.
Json toJson(const Recipe& recipe);

/// Describes every task, as the text that a package holds.
std::string describeTasks(const Coverage& coverage);

/// The schedule of every task of one build, as JSON with a line for each step. A lock of this
/// release applies whole or fails. The traces of another release's are hints.
class LockFile {
 public:
  static std::string print(const Coverage& coverage, const PreparedModel& model,
                           const Recipe& recipe = {});

  explicit LockFile(std::string path);

  /// Gives `request` the target and the pass options of the lock, where it has none.
  void complete(BuildRequest& request) const;

  /// The same as flags for a shell, each after a space.
  std::string flagsBeyond(const BuildRequest& request) const;

  const std::string& path() const { return path_; }
  bool isOfThisRelease() const { return isOfThisRelease_; }

  /// Fails unless the lock is for the target and the pass options of `model`.
  void requireSettingsOf(const PreparedModel& model) const;

  const Recipe& recipe() const { return recipe_; }
  /// These fail unless the plan can be built as it was measured: the first looks at the model
  /// without the plan, and the second at its tasks with it.
  void requirePlanOf(const PreparedModel& fused) const;
  void requireKernelsOf(const std::vector<Task>& tasks) const;

  Coverage apply(const std::vector<Task>& tasks, const PreparedModel& model) const;

 private:
  struct Pin {
    Workload workload;  ///< Only its key and its name.
    int variant = 0;
    Match match = Match::Default;
    Trial record;  ///< Only its trace, for a default schedule.
  };

  void read(const Json& json);
  const Pin* pinOf(const Workload& workload, int variant) const;
  const Pin* nearestPin(const Workload& workload, int variant) const;
  void applyPin(const TraceReader& reader, AppliedTask& applied) const;
  /// Returns why the task's trace no longer holds, if it does not.
  std::string applyHint(const TraceReader& reader, AppliedTask& applied) const;
  void take(const Pin& pin, const Candidate& candidate, Match match, AppliedTask& applied) const;

  std::string path_;
  std::string target_;
  std::vector<std::string> variants_;  ///< The targets after the first.
  std::string precision_;
  Recipe recipe_;
  bool linkParams_ = false;
  bool isOfThisRelease_ = false;
  std::map<std::pair<std::string, int>, Pin> pins_;  ///< By workload key and variant.
};

}  // namespace hone
