#include <CLI/CLI.hpp>
#include <csignal>

#include "compiler/support/error.h"
#include "tuner/cli/commands.h"

namespace hone::cli {
namespace {

constexpr const char* kModelHelp = "An ONNX or TFLite file";
constexpr const char* kShapesHelp = "Binds symbolic dimensions: \"a:[1,3,224,224] b:[1]\"";

/// Rewrites `90s`, `10m`, `8h` or `1h30m` as seconds. A bare number is seconds.
std::string toSeconds(std::string& text) {
  constexpr double kYear = 365 * 24 * 3600;
  const std::map<char, double> units{{'\0', 1}, {'s', 1}, {'m', 60}, {'h', 3600}, {'d', 86400}};
  double seconds = 0;
  for (const char* at = text.c_str(); *at != '\0';) {
    char* unit = nullptr;
    const double amount = std::strtod(at, &unit);
    if (unit == at || amount < 0 || !units.contains(*unit))
      return "'" + text + "' is not a duration like 90s, 10m or 8h";
    seconds += amount * units.at(*unit);
    at = unit + (*unit != '\0' ? 1 : 0);
  }
  if (!(seconds > 0 && seconds <= kYear))
    return "the duration must be above zero and at most a year";
  text = fmt::format("{}", seconds);
  return "";
}

CLI::Validator duration() { return {toSeconds, ""}; }

std::string targetHelp() {
  std::string help = "A string, JSON or a .json file; this machine by default.";
  for (const TargetKind& kind : targetKinds()) {
    for (const TargetAttribute& attribute : kind.attributes) {
      help += fmt::format("\n{} -{}: {}", kind.name, attribute.name, attribute.help);
    }
  }
  return help;
}

void addModelFlags(CLI::App& command, ModelFlags& flags) {
  std::string passHelp = "NAME=VALUE, repeatable.";
  for (const PassOption& option : passOptions()) {
    passHelp += fmt::format("\n{} ({}): {}", option.name, option.initial, option.help);
  }
  command.add_option("MODEL", flags.path, kModelHelp)->required();
  command.add_option("--input-shapes", flags.inputShapes, kShapesHelp);
  command.add_option("--target", flags.target, targetHelp());
  command.add_option("--pass-config", flags.passConfig, passHelp)->allow_extra_args(false);
}

void addTune(CLI::App& app, TuneFlags& flags) {
  CLI::App& command =
      *app.add_subcommand("tune", "Search for fast schedules, and record every trial");
  addModelFlags(command, flags.model);
  command.add_option("-o,--output", flags.database,
                     "The tuning database; an existing one is added to");
  command.add_option("--time-budget", flags.seconds, "How long to tune, such as 90s, 10m or 8h")
      ->transform(duration())
      ->type_name("TIME");
  command
      .add_option("--trials", flags.trials,
                  "Candidates to measure in all (1000 without --time-budget)")
      ->check(CLI::Range(1, INT32_MAX).description(""));
  command.add_option("--seed", flags.seed, "Seeds the search")->capture_default_str();
  command.add_option("--tasks", flags.tasks, "'list' prints the tasks instead of tuning")
      ->check(CLI::IsMember({"all", "list"}));
  command.add_option("--tuner", flags.tuner, "Guided by the cost model, or random")
      ->check(CLI::IsMember({"xgb", "random"}))
      ->capture_default_str();
  command.add_option("--timeout", flags.timeout, "The limit for one run of a candidate (10s)")
      ->transform(duration())
      ->type_name("TIME");
  command.callback([&] {
    if (flags.database.empty() && flags.tasks != "list") throw CLI::RequiredError("-o DATABASE");
    tune(flags);
  });
}

void addCompile(CLI::App& app, CompileFlags& flags) {
  CLI::App& command = *app.add_subcommand("compile", "Build a package with the best records");
  addModelFlags(command, flags.model);
  command.add_option("-o,--output", flags.output, "The package")->capture_default_str();
  command
      .add_option("--tuning-records", flags.databases,
                  "A tuning database, repeatable; the first with a record wins")
      ->allow_extra_args(false);
  command.add_flag("--require-tuned", flags.requireTuned, "Fail unless every task has a record");
  command.add_option("--report", flags.report, "Write what each task was built with, as JSON");
  command.add_option("--module-name", flags.moduleName, "The NAME in hone_NAME_run")
      ->capture_default_str();
  command
      .add_option("--dump-code", flags.dumps, "Write the graph, loops or assembly to OUTPUT.FORMAT")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember({"relay", "tir", "asm"}));
  command.callback([&] { compile(flags); });
}

void addRun(CLI::App& app, RunFlags& flags) {
  CLI::App& command = *app.add_subcommand("run", "Run a package");
  command.add_option("PACKAGE", flags.package, "From hone compile")->required();
  command.add_option("-i,--inputs", flags.inputs,
                     "An .npz keyed by input name; absent inputs are random");
  command.add_option("-o,--outputs", flags.outputs,
                     "An .npz to write, with output_0, output_1, ...");
  command.add_flag("--print-time", flags.printTime, "Print the time of a run");
  command.add_flag("--profile", flags.profile, "Print the time of each kernel");
  command.add_option("--repeat", flags.repeat, "Timed runs, after one to warm up")
      ->check(CLI::Range(1, 1000000).description(""))
      ->capture_default_str();
  command.callback([&] { run(flags); });
}

void addInspect(CLI::App& app, InspectFlags& flags) {
  CLI::App& command =
      *app.add_subcommand("inspect", "Print a model's inputs, outputs and operators");
  CLI::Option* model = command.add_option("MODEL", flags.path, kModelHelp);
  command.add_option("--input-shapes", flags.inputShapes, kShapesHelp);
  command.add_flag("--operators", flags.operators, "Print every supported operator instead")
      ->excludes(model);
  command.callback([&flags, model] {
    if (!flags.operators && model->empty()) throw CLI::RequiredError("MODEL");
    inspect(flags);
  });
}

void addDatabase(CLI::App& app, StatsFlags& flags) {
  CLI::App& database =
      *app.add_subcommand("db", "Look into a tuning database")->require_subcommand(1);
  CLI::App& command = *database.add_subcommand("stats", "Count its records");
  command.add_option("DB", flags.database, "A tuning database")->required();
  command.add_flag("--json", flags.json, "Print JSON");
  command.callback([&] { printStats(flags); });
}

int dispatch(int argc, char** argv) {
  CLI::App app("hone tunes, compiles and runs neural networks for CPUs.", "hone");
  app.set_version_flag("--version", "hone " HONE_VERSION);
  app.require_subcommand(1);
  TuneFlags tuneFlags;
  CompileFlags compileFlags;
  RunFlags runFlags;
  InspectFlags inspectFlags;
  StatsFlags statsFlags;
  addTune(app, tuneFlags);
  addCompile(app, compileFlags);
  addRun(app, runFlags);
  addInspect(app, inspectFlags);
  addDatabase(app, statsFlags);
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
    return hone::cli::dispatch(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("hone: error: out of memory; check the model's shapes\n", stderr);
  } catch (const std::logic_error& error) {
    std::fprintf(stderr, "hone: internal error: %s; please report this\n", error.what());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "hone: error: %s\n", error.what());
  }
  return hone::cli::kReportedError;
}
