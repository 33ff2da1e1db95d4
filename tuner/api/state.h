#pragma once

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

Listener listenerFor(const Hooks& hooks);
Session openSession(const Model& model, const BuildOptions& options, const Hooks& hooks,
                    std::span<hone::Database> databases = {});

std::vector<std::string> pathsOf(const std::vector<Database>& databases);

/// As tuneTasks(), measured by `fleet` unless that is null. Its calls may throw as hooks may.
void tuneOn(Fleet* fleet, const std::vector<Task>& tasks, const Database& database,
            const TuneOptions& options, const std::optional<ErrorBudget>& budget,
            const Hooks& hooks, bool usesBudget = false);

template <class... Arguments>
void callIfSet(const std::function<void(Arguments...)>& hook,
               std::type_identity_t<Arguments>... arguments) {
  if (hook) hook(arguments...);
}

}  // namespace hone::v1
