#pragma once

#include <map>

#include "compiler/schedule/trace.h"
#include "database/database.h"
#include "extract/tasks.h"

namespace hone {

/// The schedule that a task will be built with.
struct AppliedTask {
  Task task;
  Trace trace;
  std::string database;  ///< Where its record is from; empty for the default schedule.
  double seconds = 0;    ///< The record's.
  std::string miss;      ///< Why it has no record, and what to do about that.

  bool isTuned() const { return !database.empty(); }
};

struct Coverage {
  std::vector<AppliedTask> tasks;
  std::vector<std::string> warnings;

  int tuned() const;
};

/// Takes for each task the best confirmed record of exactly its workload and target, from the first
/// database that has one. It never measures.
Coverage applyBest(const std::vector<Task>& tasks, const Target& target, const PassContext& context,
                   std::vector<Database>& databases);

/// Builds the members of a package into `folder`, with the schedules of `coverage`.
void buildWith(const Coverage& coverage, const Graph& fused, const PassContext& context,
               const Target& target, const std::string& moduleName, const std::string& folder);

}  // namespace hone
