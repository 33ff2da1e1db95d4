#include <csignal>

#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "compiler/support/wall_clock.h"
#include "tuner/cli/flags.h"
#include "tuner/engine/build_process.h"
#include "tuner/fleet/shard.h"

namespace hone::cli {
namespace {

/// Rewrites a duration as seconds.
std::string toSeconds(std::string& text) {
  Result<double> seconds = parseDuration(text);
  if (seconds) text = fmt::format("{}", *seconds);
  return seconds.reason();
}

CLI::Validator duration() { return {toSeconds, ""}; }

/// Accepts what `isValid` does, and otherwise says what was `expected`.
CLI::Validator accepting(const std::function<bool(const std::string&)>& isValid,
                         const std::string& expected) {
  return {[=](const std::string& text) {
            return isValid(text) ? "" : "'" + text + "' is not " + expected;
          },
          ""};
}

constexpr int kMostRuns = 1000000;

CLI::Validator positive(int most = INT32_MAX) { return CLI::Range(1, most).description(""); }

/// The values go in the type's name, where the help and the shell's completion find them.
CLI::Option* oneOf(CLI::Option* option, const std::vector<std::string>& values) {
  return option->check(CLI::IsMember(values).description(""))->type_name(join(values, "|"));
}

CLI::Option* addRunner(CLI::App& command, std::string& runner) {
  return command
      .add_option("--runner", runner,
                  "Run on the machine that this reaches: \"ssh HOST hone-worker\"")
      ->check(
          accepting([](const std::string& text) { return !trimmed(text).empty(); }, "a command"))
      ->type_name("COMMAND");
}

void addPlacementFlags(CLI::App& command, TuneFlags& flags) {
  CLI::Option* runner = addRunner(command, flags.runner);
  command.add_option("--shard", flags.shard, "Tune the Kth of N parts of the tasks, of equal cost")
      ->check(accepting([](const std::string& text) { return parseShard(text).has_value(); },
                        "K/N with K at most N, like 2/8"))
      ->type_name("K/N");
  CLI::Option* ray =
      command
          .add_option("--ray", flags.ray, "Spread the job over this Ray cluster: HOST:PORT or auto")
          ->check(accepting([](const std::string& text) { return !text.empty(); }, "an address"))
          ->type_name("ADDRESS")
          ->excludes(runner);
  command
      .add_option("--actors-per-node", flags.actorsPerNode,
                  "How many measure at once on a Ray node")
      ->check(positive(1024))
      ->needs(ray)
      ->capture_default_str();
}

void addBudgetFlags(CLI::App& command, BudgetFlags& budget) {
  command
      .add_option("--max-error", budget.maxError,
                  "Use cheaper arithmetic, up to this relative error of the outputs, such as 3e-3")
      ->type_name("ERROR");
  command
      .add_option("--max-divergence", budget.maxDivergence,
                  "The same for logits, up to this mean KL divergence in nats, such as 0.02")
      ->type_name("NATS");
}

void addMeasuringFlags(CLI::App& command, TuneFlags& flags) {
  command.add_option("--timeout", flags.timeout, "The limit for one run of a candidate (10s)")
      ->transform(duration())
      ->type_name("TIME");
  command
      .add_option("--number", flags.number, "Runs in one sample (up to 15, by the kernel's time)")
      ->check(positive(kMostRuns));
  command.add_option("--repeat", flags.repeat, "Samples that every candidate gets")
      ->check(positive(kMostRuns))
      ->capture_default_str();
  command.add_option("--min-repeat-ms", flags.minRepeatMs, "The least time of one sample")
      ->check(CLI::Range(0.0, 1e6).description(""));
  command
      .add_option("--worker-memory", flags.workerMemory,
                  "The cap for running candidates, such as 4G (half of the memory)")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("SIZE");
}

/// All of AutoTVM's kinds of XGBoost are hone's one.
std::string toTuner(std::string& name) {
  for (const std::string loss : {"xgb", "xgb_rank", "xgb_rank_binary"}) {
    for (const char* features : {"", "_knob", "_itervar", "_curve"})
      name = name == loss + features ? "xgb" : name;
  }
  return "";
}

void addTune(CLI::App& app, TuneFlags& flags, std::string& config) {
  CLI::App& command =
      *app.add_subcommand("tune", "Search for fast schedules, and record every trial");
  addModelFlags(command, flags.model, config);
  addTvmcFlags(command);
  command.add_option("-o,--output", flags.database,
                     "The tuning database; an existing one is added to");
  command.add_option("--time-budget", flags.seconds, "How long to tune, such as 90s, 10m or 8h")
      ->transform(duration())
      ->type_name("TIME");
  command
      .add_option("--until", flags.until, "Be done when local clocks next show this, such as 06:30")
      ->check(accepting([](const std::string& text) { return nextClockTime(text).has_value(); },
                        "a time of day like 06:30"))
      ->type_name("HH:MM");
  command
      .add_option("--trials", flags.trials,
                  "Candidates to measure in all (1000 without another budget)")
      ->check(positive());
  command.add_flag("--again", flags.again, "Start a further job if this one has finished");
  command
      .add_option("--tuning-records", flags.records,
                  "A database, TVM log or MetaSchedule folder to start from; repeatable")
      ->allow_extra_args(false);
  addBudgetFlags(command, flags.budget);
  command
      .add_option("--sample-inputs", flags.sampleInputs,
                  "Real inputs, one .npz for each run: to measure that error on, and to show which "
                  "shapes are common")
      ->type_name("FOLDER");
  command.add_option("--seed", flags.seed, "Seeds the search")->capture_default_str();
  command.add_option("--tasks", flags.tasks, "Which to tune, such as 0,2,4-6; 'list' prints them")
      ->check(accepting(
          [](const std::string& text) {
            return text == "all" || text == "list" || parseRanges(text);
          },
          "all, list or numbers like 0,2,4-6"));
  oneOf(command.add_option("--tuner", flags.tuner, "The search strategy"),
        {"xgb", "ga", "random", "gridsearch"})
      ->transform(CLI::Validator(toTuner, ""))
      ->capture_default_str();
  command
      .add_option("--early-stopping", flags.earlyStopping,
                  "End a task after this many trials without a gain")
      ->check(positive());
  command.add_flag("--use-budget", flags.usesBudget,
                   "Go on although no task seems to have anything left to gain");
  command.add_option("--num-cores", "The target's num-cores")->check(positive())->type_name("INT");
  addMeasuringFlags(command, flags);
  addPlacementFlags(command, flags);
  command.callback([&] {
    if (!completeFlags(command, flags.model, config)) return;
    if (flags.database.empty() && flags.tasks != "list") throw CLI::RequiredError("-o DATABASE");
    tune(flags);
  });
}

void addCompile(CLI::App& app, CompileFlags& flags, std::string& config) {
  CLI::App& command = *app.add_subcommand("compile", "Build a package with the best records");
  addModelFlags(command, flags.model, config);
  addTvmcFlags(command);
  command.add_option("-o,--output", flags.output, "The package")->capture_default_str();
  CLI::Option* records =
      command
          .add_option("--tuning-records", flags.databases,
                      "A tuning database, repeatable; the first with a record wins")
          ->allow_extra_args(false);
  command.add_option("--write-lock", flags.lockToWrite, "Pin the chosen schedules in this file");
  command.add_option("--lock", flags.lock, "Build from a lock file instead of databases")
      ->excludes(records);
  command.add_flag("--require-tuned", flags.requireTuned, "Fail unless every task has a record");
  addBudgetFlags(command, flags.budget);
  command.add_option("--report", flags.report, "Write what each task was built with, as JSON");
  command.add_option("--module-name", flags.moduleName, "The NAME in hone_NAME_run")
      ->capture_default_str();
  oneOf(command.add_option(
            "-f,--output-format", flags.model.build.format,
            "A shared library, or Model Library Format (so, where it can be linked here)"),
        {"so", "mlf"});
  const auto addList = [&](const std::string& name, std::vector<std::string>& list,
                           const std::string& help) {
    return command.add_option(name, list, help)->delimiter(',')->allow_extra_args(false);
  };
  oneOf(addList("--dump-code", flags.dumps, "Write these to OUTPUT.FORMAT"),
        {"relay", "tir", "ll", "c", "asm", "built"});
  command.add_flag("--strict-ir", flags.isStrict,
                   "Fail rather than dump IR text that would not parse back");
  command.add_option("--dump-offloads", flags.offloads,
                     "Write which back end each call goes to; - prints it");
  addList("--print-ir-before", flags.printBefore, "Print the module before these passes");
  addList("--print-ir-after", flags.printAfter, "Print the module after these passes");
  command.add_flag("--print-pass-times", flags.printPassTimes, "Print the time of each pass");
  command.callback([&] {
    if (completeFlags(command, flags.model, config)) compile(flags);
  });
}

void addRun(CLI::App& app, RunFlags& flags) {
  CLI::App& command = *app.add_subcommand("run", "Run a package");
  command.add_option("PACKAGE", flags.package, "From hone compile")->required();
  command.add_option("-i,--inputs", flags.inputs, "An .npz keyed by input name");
  command.add_option("-o,--outputs", flags.outputs,
                     "An .npz to write, with output_0, output_1, ...");
  command.add_flag("--print-time", flags.printTime, "Print the time of a run");
  command.add_flag("--profile", flags.profile, "Print the time of each kernel");
  command.add_option("--repeat", flags.repeat, "Timed samples, after one run to warm up")
      ->check(positive(kMostRuns))
      ->capture_default_str();
  command.add_option("--number", flags.number, "Runs in one sample")
      ->check(positive(kMostRuns))
      ->capture_default_str();
  command
      .add_option("--print-top", flags.printTop,
                  "Print this many of the first output's largest values")
      ->check(positive());
  oneOf(command.add_option("--fill-mode", flags.fillMode,
                           "For the inputs that -i lacks (without -i, random)"),
        {"random", "zeros", "ones"});
  addRunner(command, flags.runner);
  command.add_option("--device", flags.device, "Only cpu")->group("");
  addTvmcFlags(command);
  command.callback([&] { run(flags); });
}

void addVerify(CLI::App& app, VerifyFlags& flags) {
  CLI::App& command =
      *app.add_subcommand("verify", "Compare a package's results and time with its model's");
  command.add_option("PACKAGE", flags.package, "From hone compile")->required();
  command.add_option("MODEL", flags.model.path, "The model that it was compiled from")->required();
  command.add_option("-i,--inputs", flags.inputs, "An .npz keyed by input name; else random ones");
  command.add_option("--tolerance", flags.tolerance, "The largest relative L2 error of an output")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  command.add_flag("--interpreter", flags.usesInterpreter,
                   "Compare with hone's interpreter, even if the model's runtime is installed");
  command.add_option("--input-value", flags.model.inputValues, "Repeatable. As it was compiled")
      ->type_name("NAME=V")
      ->allow_extra_args(false);
  command.add_option("--signature", flags.model.signature, "As it was compiled")->type_name("KEY");
  addRunner(command, flags.runner);
  command.callback([&] { verify(flags); });
}

void addInspect(CLI::App& app, InspectFlags& flags) {
  CLI::App& command =
      *app.add_subcommand("inspect", "Print a model's operators, or the records in a package");
  CLI::Option* model = command.add_option("FILE", flags.model.path, "A model or a package");
  addImportFlags(command, flags.model);
  command.add_flag("--print-ir", flags.printIr, "Print the imported model as IR text instead");
  command.add_flag("--operators", flags.operators, "Print every supported operator instead")
      ->excludes(model);
  command.callback([&flags, model] {
    if (!flags.operators && model->empty()) throw CLI::RequiredError("FILE");
    inspect(flags);
  });
}

/// Adds the commands that take DatabaseFlags.
class DatabaseCommands {
 public:
  DatabaseCommands(CLI::App& app, std::string& config) : config_(config) {
    onOne(app, "status", "Show the running jobs of a database, or the latest", printStatus)
        .add_flag("--all", flags_.all, "Show every job");
    CLI::App& report =
        *app.add_subcommand("report", "Write a page about the jobs and records of a database");
    addDatabase(report);
    addOutput(report, "The HTML file");
    report.callback([this] { writeReport(flags_); });
    CLI::App& db = *app.add_subcommand("db", "Look into, share and maintain tuning databases")
                        ->require_subcommand(1);
    addReaders(db);
    addWriters(db);
  }

 private:
  using Action = void (*)(const DatabaseFlags&);

  CLI::App& add(CLI::App& parent, const std::string& name, const std::string& help, Action action) {
    CLI::App& command = *parent.add_subcommand(name, help);
    command.add_flag("--json", flags_.json, "Print JSON");
    return *command.callback([this, action] { action(flags_); });
  }

  CLI::App& onOne(CLI::App& parent, const std::string& name, const std::string& help,
                  Action action) {
    CLI::App& command = add(parent, name, help, action);
    addDatabase(command);
    return command;
  }

  void addDatabase(CLI::App& command) {
    command.add_option("DB", flags_.database, "A tuning database")->required();
  }

  void addOutput(CLI::App& command, const std::string& help) {
    command.add_option("-o,--output", flags_.output, help)->required();
  }

  void addReaders(CLI::App& db) {
    onOne(db, "stats", "Count its records", printStats);
    CLI::App& list = onOne(db, "list", "List the best records of each task", listRecords);
    list.add_option("--best", flags_.best, "How many of each task (1)")->check(positive());
    list.add_option("--workload", flags_.workload, "The start of a key, or part of a name");
    onOne(db, "check", "Verify the file, and replay every winner", checkRecords);
    CLI::App& diff = add(db, "diff", "Compare a model's time under two databases", diffRecords);
    diff.add_option("DB", flags_.sources, "A, then B")->expected(2)->required();
    addModelFlags(diff, flags_.model, config_, "--model");
    diff.callback([this, &diff] {
      if (completeFlags(diff, flags_.model, config_)) diffRecords(flags_);
    });
    addRunner(diff, flags_.runner);
    diff.add_flag("--no-measure", flags_.noMeasure, "Go by the records alone, and run nothing");
    CLI::App& exporting =
        onOne(db, "export", "Write a snapshot of the winners, or all as JSON Lines", exportRecords);
    addOutput(exporting, "JSON Lines if it ends in .jsonl, or else a database");
    exporting
        .add_option("--best", flags_.best, "Winners of each task (3; for JSON Lines, every trial)")
        ->check(positive());
    exporting.add_flag("--force", flags_.force, "Replace an existing database");
  }

  void addWriters(CLI::App& db) {
    CLI::App& merge =
        add(db, "merge", "Add the records of some databases to another", importRecords);
    merge.add_option("DB", flags_.sources, "Tuning databases")->required();
    CLI::App& import =
        add(db, "import", "Add TVM logs as seeds, or a JSON Lines export", importRecords);
    import
        .add_option("LOG", flags_.sources,
                    "AutoTVM or Ansor logs, MetaSchedule folders, or exports")
        ->required();
    for (CLI::App* command : {&merge, &import})
      addOutput(*command, "The database; an existing one is added to");
    CLI::App& prune = onOne(db, "prune", "Delete all trials but the best winners", pruneRecords);
    prune.add_option("--keep", flags_.best, "Winners of each task (10)")->check(positive());
    prune.add_flag("--dry-run", flags_.dryRun, "Only count");
    CLI::App& revalidate =
        onOne(db, "revalidate", "Measure the winners of other hosts and releases here",
              revalidateRecords);
    addRunner(revalidate, flags_.runner);
    revalidate.add_flag("--all", flags_.all, "Those of this host and release too");
    revalidate.add_option("--target", flags_.model.target,
                          "Measure the winners of all targets for this one");
  }

  std::string& config_;
  DatabaseFlags flags_;
};

int dispatch(int argc, char** argv) {
  if (argc == 3 && argv[1] == kBuildProcessWord) {
    serveBuildOrder(argv[2]);
    return 0;
  }
  CLI::App app("hone tunes, compiles and runs neural networks for CPUs.", "hone");
  app.set_version_flag("--version", "hone " HONE_VERSION);
  app.require_subcommand(1);
  TuneFlags tuneFlags;
  CompileFlags compileFlags;
  RunFlags runFlags;
  VerifyFlags verifyFlags;
  InspectFlags inspectFlags;

  std::string config;
  app.add_option("--config", config, "A configuration for tune and compile")->type_name("NAME");
  addTvmcFlags(app);
  addTune(app, tuneFlags, config);
  addCompile(app, compileFlags, config);
  addRun(app, runFlags);
  addVerify(app, verifyFlags);
  addInspect(app, inspectFlags);
  DatabaseCommands databaseCommands(app, config);
  std::string shell;
  CLI::App& completion =
      *app.add_subcommand("completion", "Print a script for a shell to complete commands with");
  oneOf(completion.add_option("SHELL", shell)->required(), {"bash", "zsh", "fish"});
  completion.callback([&] { fmt::print("{}", completionScript(app, shell)); });
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  return 0;
}

}  // namespace
}  // namespace hone::cli

int main(int argc, char** argv) {
  // A closed pipe or a size limit then fails a write, which is reported, instead of killing us.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const int status = hone::cli::dispatch(argc, argv);
    // A short text stays in the buffer until now.
    const bool isFlushed = std::fflush(stdout) == 0;
    if (!isFlushed || std::ferror(stdout) != 0) {
      hone::fail("cannot write to standard output{}; send it elsewhere",
                 isFlushed ? "" : ": " + hone::systemError());
    }
    return status;
  } catch (const std::bad_alloc&) {
    std::fputs("hone: error: out of memory; check the model's shapes\n", stderr);
  } catch (const std::logic_error& error) {
    std::fprintf(stderr, "hone: internal error: %s; please report this\n", error.what());
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "hone: error: %s\n", error.what());
  }
  return hone::cli::kReportedError;
}
