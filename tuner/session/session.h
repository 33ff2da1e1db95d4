#pragma once

#include "compiler/frontend/import_options.h"
#include "compiler/support/process.h"
#include "tuner/apply/lock_file.h"
#include "tuner/apply/stored_grouping.h"
#include "tuner/apply/stored_plan.h"

// The command line and both libraries tune and compile through this folder alone, so that equal
// settings give them equal tasks and equal packages.
namespace hone {

/// Where a session's messages go.
struct Listener {
  std::function<void(const std::string&)> onWarning = [](const std::string&) {};
  std::function<void(const std::string&)> onNote = [](const std::string&) {};
};

/// A model as it was imported.
struct SourceModel {
  std::string path;
  IrModule module;
  std::vector<std::string> dataFiles;  ///< What was read besides `path`.
};

/// `format`, unless empty, is the --model-format that the file must have.
SourceModel readModel(const std::string& path, const std::string& format,
                      const ImportOptions& options, const Listener& listener);

struct SessionOptions {
  BuildRequest build;
  Listener listener;
  decltype(PassContext::observer) onPass;
  /// When the work on the model began. How long it takes tells a job how long a build may take.
  Clock::time_point start = Clock::now();
};

/// One model, prepared for one target.
class Session {
 public:
  Session(SourceModel source, const SessionOptions& options);

  const std::string& path() const { return path_; }
  const PreparedModel& model() const { return model_; }
  /// The model without a grouping or a plan.
  const PreparedModel& fused() const { return fused_; }
  const Target& target() const { return model_.target; }
  const std::vector<Task>& tasks() const { return tasks_; }
  double prepareSeconds() const { return prepareSeconds_; }

  /// Only for a session that follows one.
  const std::optional<MeasuredPlan>& plan() const { return plan_; }

  /// Empty if the session follows a plan of arithmetic. A new session has the default one.
  SiteChoices grouping() const { return plan_ ? SiteChoices() : model_.context.choices; }

  /// The same model under `grouping`, or under `plan`, in place of what this session has.
  Session grouped(SiteChoices grouping, decltype(PassContext::observer) onPass = {}) const;
  Session following(MeasuredPlan plan, decltype(PassContext::observer) onPass = {}) const;

  /// The same model, to be tuned for another of its variants.
  Session aimedAt(const Target& variant) const;

  /// Under the grouping whose tasks have the most records.
  Session groupedAs(std::span<Database> databases,
                    decltype(PassContext::observer) onPass = {}) const;

  /// Under the fastest stored plan that serves `maxError`. If there is none, it fails with the
  /// cause, and then `remedy`.
  Session within(double maxError, std::span<Database> databases, const std::string& remedy,
                 const Listener& listener, decltype(PassContext::observer) onPass = {}) const;

  /// Under the plan or the grouping of a lock. `remedy` is for a plan that cannot be built.
  Session lockedBy(const LockFile& lock, const std::string& remedy, const Listener& listener,
                   const decltype(PassContext::observer)& onPass) const;

  /// A sentence for the user if the arithmetic is not float32's; else empty.
  std::string noteOnArithmetic() const;

  /// The schedule of each task: from the first database that has a record of it, or from a lock.
  Coverage schedulesFrom(std::span<Database> databases) const;
  Coverage schedulesFrom(const LockFile& lock) const { return lock.apply(tasks_, model_); }

  /// `beforeKernel` is a chance to cancel.
  BuiltPackage build(const Coverage& coverage, const std::string& moduleName,
                     const std::function<void()>& beforeKernel = {}) const;

 private:
  std::string path_;
  PreparedModel fused_;
  PreparedModel model_;
  std::optional<MeasuredPlan> plan_;
  double prepareSeconds_ = 0;
  std::vector<Task> tasks_;
};

/// For reading, in the same order.
std::vector<Database> openDatabases(const std::vector<std::string>& paths);

}  // namespace hone
