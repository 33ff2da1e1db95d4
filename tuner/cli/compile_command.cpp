#include <cmath>
#include <set>

#include "compiler/codegen/object.h"
#include "compiler/package/package.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "tuner/cli/commands.h"
#include "tuner/cli/pass_printer.h"
#include "tuner/session/dumps.h"

namespace hone::cli {
namespace {

std::string databaseToTune(const CompileFlags& flags) {
  return flags.databases.empty() ? "tuning.db" : flags.databases[0];
}

std::string commandForMisses(const Coverage& coverage, const CompileFlags& flags) {
  const std::vector<int> misses = missesOf(coverage);
  const bool hasVariants = !coverage.tasks[0].cpu.empty();
  ModelFlags model = flags.model;
  if (!flags.budget.get() && !hasVariants && misses.size() < coverage.tasks.size()) {
    Shape numbers(misses.begin(), misses.end());
    std::ranges::sort(numbers);
    model.shellWords += " --tasks " + join(numbers, ",");
  }
  // An equal job may have finished, and would then measure nothing.
  const bool again =
      flags.budget.get() ||
      std::ranges::any_of(coverage.tasks, [](const AppliedTask& one) { return one.miss.hasHint; });
  return commandToTune(model, flags.budget.get(), databaseToTune(flags)) +
         (again ? " --again" : "") + (hasVariants ? "  # on a machine of each variant" : "");
}

/// The least budget of two digits that a plan serves.
double roundBudgetOf(const Evidence& plan) {
  constexpr double kSmallestBudget = 1e-6;  // A plan of float32 needs 0, which no job takes.
  const double least = std::max(plan.leastBudget, kSmallestBudget);
  const double scale = std::pow(10, 1 - std::floor(std::log10(least)));
  return std::ceil(least * scale) / scale;
}

/// The commands that measure a lock's model again, and write the lock anew.
std::string commandsForLock(const CompileFlags& flags, const LockFile& lock) {
  ModelFlags model = flags.model;
  model.shellWords += lock.flagsBeyond(model.build);
  std::optional<ErrorBudget> budget = flags.budget.get();
  if (const std::optional<Evidence>& plan = lock.recipe().evidence; plan && !budget)
    budget = {roundBudgetOf(*plan), plan->isDivergence};
  const std::string database = databaseToTune(flags);
  return fmt::format(
      "To write it anew, run: {} --again && hone compile {}{} --tuning-records {} --write-lock {}",
      commandToTune(model, budget, database), model.shellWords,
      budget ? fmt::format(" {} {}", budget->flag(), budget->bound) : "", database,
      shellWord(flags.lock));
}

void printMisses(const Coverage& coverage, const CompileFlags& flags) {
  constexpr int kMostListed = 40;
  const std::vector<int> misses = missesOf(coverage);
  if (misses.empty()) return;
  if (flags.databases.empty() && flags.lock.empty())
    return fmt::print("Default schedule for each task: {}\n", coverage.tasks[0].miss.reason);
  const double total = coverage.estimatedCycles();
  const int tasksPerVariant = count(coverage.tasks) / (coverage.tasks.back().variant + 1);
  for (int i = 0; i < std::min(count(misses), kMostListed); ++i) {
    const AppliedTask& applied = coverage.tasks[misses[i]];
    fmt::print("  task {} {}, about {:.1f}% of the run time\n    {}: {}\n",
               misses[i] % tasksPerVariant, applied.name(), 100 * applied.estimatedCycles / total,
               nameOf(applied.match), applied.miss.reason);
  }
  if (count(misses) > kMostListed)
    fmt::print("  and {} more, which --report lists\n", count(misses) - kMostListed);
  if (!flags.databases.empty())
    fmt::print("To tune just these:\n  {}\n", commandForMisses(coverage, flags));
}

void printCoverage(const Coverage& coverage, const CompileFlags& flags) {
  for (const std::string& warning : coverage.warnings) warn(warning);
  fmt::print("{}\n", summaryOf(coverage));
  printMisses(coverage, flags);
  const auto stale = std::ranges::count_if(coverage.tasks, [](const AppliedTask& applied) {
    return applied.isExact() && applied.record->provenance.codegenVersion != kCodegenVersion;
  });
  if (stale > 0 && flags.lock.empty()) {
    warn(
        fmt::format("{} records were measured with another code generator; measure them again with "
                    "hone db revalidate",
                    stale));
  }
  std::fflush(stdout);
}

std::string reportOf(const Coverage& coverage, const Session& session, const CompileFlags& flags) {
  const double total = coverage.estimatedCycles();
  Json tasks = Json::array();
  for (const AppliedTask& applied : coverage.tasks) {
    Json entry = describe(applied);
    entry["flops"] = applied.task.workload.flops;
    entry["estimated_share"] = applied.estimatedCycles / total;
    if (applied.record) entry["database"] = applied.database;
    if (!applied.isExact()) entry["reason"] = applied.miss.reason;
    if (!applied.miss.nearest.empty())
      entry["nearest"] = {{"name", applied.miss.nearest}, {"differs", applied.miss.fields}};
    entry["trace"] = split(print(applied.trace), "\n");
    tasks.push_back(entry);
  }
  Json report{{"target", print(session.model().allTargets()[0])},
              {"tuned", coverage.countOf(Match::Exact)},
              {"transferred", coverage.countOf(Match::Transferred)},
              {"default", coverage.countOf(Match::Default)},
              {"warnings", coverage.warnings}};
  if (!flags.databases.empty() && !missesOf(coverage).empty())
    report["tune_command"] = commandForMisses(coverage, flags);
  const Recipe& recipe = session.recipe();
  if (recipe.evidence) report["plan"] = toJson(Recipe{recipe.arithmetic(), recipe.evidence});
  if (!recipe.grouping().empty()) report["grouping"] = recipe.grouping();
  report["tasks"] = tasks;
  return printJson(report, true) + "\n";
}

void writeModule(const Coverage& coverage, const Session& session, const CompileFlags& flags) {
  const Clock::time_point start = Clock::now();
  BuiltPackage built = session.build(coverage, flags.moduleName, {}, Cache::ofUser());
  if (flags.printPassTimes)
    fmt::print("{:10.3f} ms  lowering, code generation and linking\n", 1e3 * secondsSince(start));
  if (contains(flags.dumps, "built")) {
    IrModule whole = session.model().module;
    whole.modules.push_back(std::move(built.host));
    writeText(flags.output + ".built",
              print(whole, flags.isStrict ? Metadata::Strict : Metadata::Whole));
  }
  writePackage(built.package, flags.output);
}

/// The files that this command will write, each of which has been checked.
std::vector<std::string> checkedOutputs(const CompileFlags& flags) {
  std::vector<std::string> used = flags.databases;
  used.push_back(flags.model.path);
  if (!flags.lock.empty()) used.push_back(flags.lock);
  std::vector<std::string> outputs{flags.output};
  for (const std::string& path :
       {flags.report, flags.lockToWrite, flags.offloads == "-" ? "" : flags.offloads}) {
    if (!path.empty()) outputs.push_back(path);
  }
  for (const std::string& format : std::set(flags.dumps.begin(), flags.dumps.end()))
    outputs.push_back(flags.output + "." + format);
  for (const std::string& output : outputs) {
    requireSeparateOutput(output, used);
    requireNoDatabase(output);
    used.push_back(output);
  }
  return outputs;
}

Session openWithRecords(const CompileFlags& flags, std::span<Database> databases,
                        const std::vector<std::string>& outputs) {
  const Session session = openSession(flags.model, outputs, PassPrinter(flags));
  const std::string remedy =
      "Run: " + commandToTune(flags.model, flags.budget.get(), databaseToTune(flags)) + " --again";
  return session.withRecipeFrom(databases, flags.budget.get(), remedy, {warn, note},
                                PassPrinter(flags));
}

Session openLocked(const CompileFlags& flags, const LockFile& lock,
                   const std::vector<std::string>& outputs) {
  ModelFlags model = flags.model;
  lock.complete(model.build);
  Session session =
      openSession(model, outputs, PassPrinter(flags))
          .lockedBy(lock, commandsForLock(flags, lock), {warn, note}, PassPrinter(flags));
  if (const std::optional<ErrorBudget> budget = flags.budget.get()) {
    checkErrorBudget(*budget, session.fused());
    const std::optional<Evidence>& evidence = lock.recipe().evidence;
    require(evidence && evidence->isDivergence == budget->isDivergence &&
                evidence->leastBudget <= budget->bound,
            ErrorKind::NotTuned,
            "{}: it has no plan within {}; leave out {}, or write the lock again with it",
            flags.lock, budget->describe(), budget->flag());
  }
  return session;
}

}  // namespace

void compile(const CompileFlags& flags) {
  checkModuleName(flags.moduleName);
  const std::vector<std::string> outputs = checkedOutputs(flags);
  std::vector<Database> databases = openDatabases(flags.databases);
  std::optional<LockFile> lock;
  if (!flags.lock.empty()) lock.emplace(flags.lock);
  const Session session =
      lock ? openLocked(flags, *lock, outputs) : openWithRecords(flags, databases, outputs);
  const PreparedModel& model = session.model();
  const Coverage coverage = lock ? session.schedulesFrom(*lock) : session.schedulesFrom(databases);
  if (lock) fmt::print("Building from {} for {}\n", flags.lock, print(model.allTargets()[0]));
  if (const std::string sentence = session.noteOnArithmetic(); !sentence.empty())
    fmt::print("{}\n", sentence);
  if (const SiteChoices grouping = session.recipe().grouping(); !grouping.empty())
    fmt::print("The calls are regrouped: {}.\n", describeGrouping(grouping));
  printCoverage(coverage, flags);
  if (!flags.report.empty()) writeText(flags.report, reportOf(coverage, session, flags));
  if (!missesOf(coverage).empty()) {
    const std::string remedy =
        lock ? commandsForLock(flags, *lock) : "Run: " + commandForMisses(coverage, flags);
    if (flags.requireTuned) requireFullCoverage(coverage, remedy);
    if (lock && !lock->isOfThisRelease())
      warn(fmt::format("{}: another release wrote it. {}", flags.lock, remedy));
  }
  for (const std::string& format : flags.dumps) {
    if (format != "built")
      writeText(flags.output + "." + format, dumpCode(format, model, coverage));
  }
  if (flags.offloads == "-") fmt::print("{}", describeOffloads(model));
  if (!flags.offloads.empty() && flags.offloads != "-")
    writeText(flags.offloads, describeOffloads(model));
  writeModule(coverage, session, flags);
  if (!flags.lockToWrite.empty())
    writeText(flags.lockToWrite, LockFile::print(coverage, model, session.recipe()));
  fmt::print("Wrote {}{}\n", flags.output,
             model.format == PackageFormat::SharedLibrary
                 ? ""
                 : fmt::format(", in Model Library Format, for executor {} and runtime crt",
                               model.module.executor->kind().name));
}

}  // namespace hone::cli
