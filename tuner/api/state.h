#pragma once

#include "extract/tasks.h"
#include "tuner/api/hone/hone.h"
#include "tuner/build_config.h"
#include "tuner/fleet/fleet.h"

// What is behind the handles of hone.h.
namespace hone::v1 {

struct Model::State {
  std::string path;
  IrModule module;
  std::vector<std::string> dataFiles;
};

struct Prepared {
  PreparedModel model;
  std::string path;
  double seconds = 0;
};

struct Task::State {
  hone::Task task;
  std::shared_ptr<const Prepared> source;
};

/// The one way from a model to its fused graph, for tuning and for compiling.
Prepared prepare(const Model& model, const BuildOptions& options, const Hooks& hooks);

/// As tuneTasks(), measured by `fleet` unless that is null. Its calls may throw as hooks may.
void tuneOn(Fleet* fleet, const std::vector<Task>& tasks, const Database& database,
            const TuneOptions& options, const Hooks& hooks);

template <class... Arguments>
void callIfSet(const std::function<void(Arguments...)>& hook,
               std::type_identity_t<Arguments>... arguments) {
  if (hook) hook(arguments...);
}

}  // namespace hone::v1
