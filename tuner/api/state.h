#pragma once

#include "compiler/frontend/open_files.h"
#include "search/space.h"
#include "tuner/api/hone/hone.h"
#include "tuner/fleet/fleet.h"
#include "tuner/session/session.h"

// What is behind the handles of hone.h.
namespace hone::v1 {

struct Model::State {
  SourceModel source;
  std::vector<std::string> files;  ///< Absolute paths, of the model's own file and its data.
};

struct Task::State {
  hone::Task task;
  std::shared_ptr<const Session> session;
};

/// What Python's users add to a job. A task goes by its name. These may throw as hooks may.
struct Extensions {
  decltype(Customs::space) space;
  bool keepsRules = false;
  std::function<std::vector<double>(const std::string&, const std::vector<Candidate>&)> rank;
  std::function<void(const std::string&, const Trial&)> onTrial;
  std::string identity;  ///< Tells this job from one with another space or cost model.
};

/// As load(), with operators of the user's own. If any files are `given`, `path` is only a name.
Model loadCustom(const std::string& path, const OpenFiles& given, const LoadOptions& options,
                 CustomOperators custom, const Hooks& hooks);

/// As compile(). `traces`, by workload key, come before any record.
Module compileCustom(const Model& model, const BuildOptions& build, const CompileOptions& options,
                     const std::map<std::string, std::string>& traces, const Hooks& hooks);

Listener listenerFor(const Hooks& hooks);
Session openSession(const Model& model, const BuildOptions& options, const Hooks& hooks);

std::vector<Task> tasksIn(Session opened);

std::vector<std::string> pathsOf(const std::vector<Database>& databases);

/// As tuneTasks(), measured by `fleet` unless that is null. Its calls may throw as hooks may.
void tuneCustom(const std::vector<Task>& tasks, const Database& database,
                const TuneOptions& options, const Extensions& extensions, Fleet* fleet,
                const Hooks& hooks);

template <class... Arguments>
void callIfSet(const std::function<void(Arguments...)>& hook,
               std::type_identity_t<Arguments>... arguments) {
  if (hook) hook(arguments...);
}

}  // namespace hone::v1
