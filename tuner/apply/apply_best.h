#pragma once

#include <span>

#include "compiler/driver/build.h"
#include "database/database.h"
#include "extract/tasks.h"
#include "search/space.h"

namespace hone {

enum class Match : uint8_t { Exact, Transferred, Default };

constexpr std::array<std::string_view, 3> kMatchNames{"exact", "transferred", "default"};
inline std::string_view nameOf(Match match) { return kMatchNames.at(static_cast<size_t>(match)); }

/// Why a task has no exact record.
struct Miss {
  std::string reason;
  std::string nearest;              ///< The name of the nearest stored task, if there is one,
  std::vector<std::string> fields;  ///< and what differs.
  bool hasHint = false;  ///< It has a record of its own workload and target, but no exact one.
};

/// The schedule that a task will be built with.
struct AppliedTask {
  Task task;
  Trace trace;
  Match match = Match::Default;
  std::optional<Trial> record;
  std::string database;  ///< Where the record is from.
  Miss miss;
  double estimatedCycles = 0;  ///< Of all its calls.
  int variant = 0;             ///< A position among the model's targets,
  std::string cpu;             ///< and its name if there are several.

  std::string name() const { return task.workload.name + (cpu.empty() ? "" : " for " + cpu); }
  bool isExact() const { return match == Match::Exact; }
  void take(const Candidate& candidate);
};

struct Coverage {
  std::vector<AppliedTask> tasks;
  std::vector<std::string> warnings;

  int countOf(Match match) const;
  double estimatedCycles() const;
};

/// Takes for each task the best exact record, from the first database that has one. Failing that,
/// it transfers the nearest hint that suits, or takes the default schedule. It never measures.
Coverage applyBest(const std::vector<Task>& tasks, const Target& target, const PassContext& context,
                   std::span<Database> databases);

/// Gives the tasks with these workload keys these traces, in the first variant. They count as not
/// tuned. Fails if one is of no task, or does not replay.
void imposeTraces(Coverage& coverage, const std::map<std::string, std::string>& traces,
                  const Target& target);

/// Joins what `scheduleFor` gives for each of the model's targets.
Coverage forAllVariants(const PreparedModel& model,
                        const std::function<Coverage(const Target&, int variant)>& scheduleFor);

/// The numbers of the tasks without an exact record, the costliest first.
std::vector<int> missesOf(const Coverage& coverage);

/// "7 of 9 tasks tuned, 1 transferred, 1 default".
std::string summaryOf(const Coverage& coverage);

/// Fails, with the costliest miss and then `remedy`, unless every task has an exact record.
void requireFullCoverage(const Coverage& coverage, const std::string& remedy);

/// Those of a package with this instrumentation.
std::vector<Task> tasksToBuild(const Graph& graph, const Instrumentation& instrumentation);

/// Builds the members of a package into `folder`, with the schedules of `coverage`.
BuiltPackage buildWith(const Coverage& coverage, const PreparedModel& model,
                       const PackageOptions& options,
                       const std::function<void()>& beforeKernel = {});

}  // namespace hone
