#pragma once

#include "compiler/frontend/import_options.h"
#include "compiler/support/process.h"
#include "tuner/apply/lock_file.h"
#include "tuner/apply/stored_recipe.h"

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
  std::string extents;                 ///< As JSON; see extents.h.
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
  const std::string& extents() const { return extents_; }
  const PreparedModel& model() const { return model_; }
  /// The model without its recipe.
  const PreparedModel& fused() const { return fused_; }
  const Target& target() const { return model_.target; }
  const std::vector<Task>& tasks() const { return tasks_; }
  double prepareSeconds() const { return prepareSeconds_; }

  /// A new session has the default grouping.
  const Recipe& recipe() const { return recipe_; }

  /// The same model under `recipe`, in place of this session's.
  Session following(Recipe recipe, decltype(PassContext::observer) onPass = {}) const;

  /// The same model, to be tuned for another of its variants.
  Session aimedAt(const Target& variant) const;

  /// Under the recipe that the databases have for it. If they have none for `budget`, it fails
  /// with the cause, and then `remedy`.
  Session withRecipeFrom(std::span<Database> databases,
                         const std::optional<ErrorBudget>& budget = {},
                         const std::string& remedy = "", const Listener& listener = {},
                         decltype(PassContext::observer) onPass = {}) const;

  /// Under the arithmetic of `tuned`, which is the same model with other ranges. A layer that has
  /// no counterpart there stays exact.
  Session withPlanOf(const Session& tuned, std::span<Database> databases) const;

  /// With one bucket of each function, which suits `run` best of those that serve any.
  Session narrowedTo(const Point& run) const;

  /// Under the recipe of a lock. `remedy` is for arithmetic that cannot be built.
  Session lockedBy(const LockFile& lock, const std::string& remedy, const Listener& listener,
                   const decltype(PassContext::observer)& onPass) const;

  /// A sentence for the user if the arithmetic is not float32's; else empty.
  std::string noteOnArithmetic() const;

  /// The schedule of each task: from the first database that has a record of it, or from a lock.
  Coverage schedulesFrom(std::span<Database> databases) const;
  Coverage schedulesFrom(const LockFile& lock) const { return lock.apply(tasks_, model_); }

  /// `beforeKernel` is a chance to cancel.
  BuiltPackage build(const Coverage& coverage, const std::string& moduleName,
                     const std::function<void()>& beforeKernel, const Cache& cache) const;

 private:
  std::string path_;
  std::string extents_;
  PreparedModel fused_;
  PreparedModel model_;
  Recipe recipe_;
  double prepareSeconds_ = 0;
  std::vector<Task> tasks_;
  Instrumentation instrumentation_;
};

/// For reading, in the same order.
std::vector<Database> openDatabases(const std::vector<std::string>& paths);

}  // namespace hone
