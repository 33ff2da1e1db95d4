#include <nlohmann/json.hpp>

#include "compiler/codegen/build.h"
#include "compiler/codegen/object.h"
#include "compiler/ops/op.h"
#include "compiler/runtime/package.h"
#include "compiler/schedule/lower.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "tuner/apply_best.h"
#include "tuner/cli/commands.h"

namespace hone::cli {
namespace {

void writeText(const std::string& path, const std::string& text) {
  replaceFile(path, [&](const std::string& partial) { writeFile(partial, text); });
}

/// The numbers of the tasks that miss, by cause.
std::map<std::string, std::vector<int>> missesOf(const Coverage& coverage) {
  std::map<std::string, std::vector<int>> misses;
  for (int number = 0; number < count(coverage.tasks); ++number) {
    if (!coverage.tasks[number].isTuned()) misses[coverage.tasks[number].miss].push_back(number);
  }
  return misses;
}

void printCoverage(const Coverage& coverage) {
  for (const std::string& warning : coverage.warnings) warn(warning);
  fmt::print("{} of {} tasks tuned\n", coverage.tuned(), coverage.tasks.size());
  for (const auto& [cause, numbers] : missesOf(coverage)) {
    const bool all = numbers.size() == coverage.tasks.size();
    fmt::print("Default schedule for {}: {}\n", all ? "each task" : "each of these", cause);
    if (all) continue;
    for (const int number : numbers)
      fmt::print("  task {} {}\n", number, coverage.tasks[number].task.name);
  }
  std::fflush(stdout);
}

void requireFullCoverage(const Coverage& coverage) {
  std::vector<std::string> causes;
  for (const auto& [cause, numbers] : missesOf(coverage))
    causes.push_back(fmt::format("{} of them: {}", numbers.size(), cause));
  require(causes.empty(), "--require-tuned: {} of {} tasks have no record. For {}",
          count(coverage.tasks) - coverage.tuned(), coverage.tasks.size(), join(causes, ". For "));
}

std::string reportOf(const Coverage& coverage, const Target& target) {
  using Json = nlohmann::ordered_json;
  Json tasks = Json::array();
  for (const AppliedTask& applied : coverage.tasks) {
    const Task& task = applied.task;
    Json entry{{"name", task.name},
               {"workload", task.workload.key},
               {"weight", task.weight},
               {"flops", task.workload.flops},
               {"status", applied.isTuned() ? "exact" : "default"}};
    if (applied.isTuned()) {
      entry["database"] = applied.database;
      entry["seconds"] = applied.seconds;
    } else {
      entry["reason"] = applied.miss;
    }
    entry["trace"] = split(print(applied.trace), "\n");
    tasks.push_back(entry);
  }
  const Json report{{"target", print(target)}, {"tuned", coverage.tuned()}, {"tasks", tasks}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string dump(const std::string& format, const PreparedModel& model, const Coverage& coverage) {
  if (format == "relay") return print(model.fused);
  std::string text;
  for (const AppliedTask& applied : coverage.tasks) {
    const Kernel kernel =
        std::move(*lower(*replay(toProgram(*applied.task.function), applied.trace)));
    text += fmt::format("# {}\n{}\n", applied.task.name,
                        format == "tir" ? print(kernel) : assemblyOf(kernel, model.target));
  }
  return text;
}

}  // namespace

void compile(const CompileFlags& flags) {
  checkModuleName(flags.moduleName);
  std::vector<std::string> used = flags.databases;
  used.push_back(flags.model.path);
  requireSeparateOutput(flags.output, used);
  used.push_back(flags.output);
  if (!flags.report.empty()) requireSeparateOutput(flags.report, used);
  std::vector<Database> databases;
  databases.reserve(flags.databases.size());
  for (const std::string& path : flags.databases)
    databases.emplace_back(path, Database::Mode::Read);

  const PreparedModel model = prepareModel(flags.model, {flags.output, flags.report});
  const Coverage coverage = applyBest(tasksOf(model.fused), model.target, model.context, databases);
  printCoverage(coverage);
  if (!flags.report.empty()) writeText(flags.report, reportOf(coverage, model.target));
  if (flags.requireTuned) requireFullCoverage(coverage);
  for (const std::string& format : flags.dumps)
    writeText(flags.output + "." + format, dump(format, model, coverage));

  const TempFolder folder;
  buildWith(coverage, model.fused, model.context, model.target, flags.moduleName, folder.path());
  writePackage(folder.path(), flags.output);
  fmt::print("Wrote {}\n", flags.output);
}

}  // namespace hone::cli
