#include "tuner/cli/commands.h"

#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "tuner/session/tuning.h"

namespace hone::cli {

namespace {

std::string medianAndRange(const std::vector<double>& values, double scale) {
  const auto [lowest, highest] = std::ranges::minmax(values);
  return fmt::format("{:.3f} ({:.3f} to {:.3f})", scale * median(values), scale * lowest,
                     scale * highest);
}

}  // namespace

// Not fmt::print, which throws: losing the log is no reason to lose the job.
void warn(const std::string& message) {
  std::fputs(("hone: warning: " + message + "\n").c_str(), stderr);
}

void printModelTimes(const PairedTimes& times, const std::string& before,
                     const std::string& after) {
  fmt::print("whole model, median and range of {} interleaved runs:\n", times.after.size());
  fmt::print("  {:10} {}\n  {:10} {}\n  speed-up   {}\n", before + " ms",
             medianAndRange(times.before, 1e3), after + " ms", medianAndRange(times.after, 1e3),
             medianAndRange(times.speedups(), 1));
}

void note(const std::string& message) {
  std::fputs(("hone: note: " + message + "\n").c_str(), stderr);
}

std::string commandToTune(const ModelFlags& flags, const std::optional<ErrorBudget>& budget,
                          const std::string& database) {
  const bool impliesRuntime = flags.build.format == "mlf" && !flags.build.runtime;
  return fmt::format(
      "hone tune {}{}{} -o {}", flags.shellWords, impliesRuntime ? " --runtime crt" : "",
      budget ? fmt::format(" {} {} --sample-inputs FOLDER", budget->flag(), budget->bound) : "",
      shellWord(database));
}

ImportOptions importOptionsOf(const ModelFlags& flags) {
  return {parseInputShapes(flags.inputShapes),
          parseDimensions(flags.dimensions),
          flags.states,
          flags.keepsVariables,
          flags.maxExtent,
          parseInputValues(flags.inputValues),
          flags.outputNames,
          flags.signature};
}

SourceModel loadModel(const ModelFlags& flags) {
  return readModel(flags.path, flags.format, importOptionsOf(flags), {warn, note});
}

Session openSession(const ModelFlags& flags, const std::vector<std::string>& outputs,
                    decltype(PassContext::observer) onPass) {
  const SessionOptions options{flags.build, {warn, note}, std::move(onPass)};
  SourceModel source = loadModel(flags);
  for (const std::string& output : outputs) {
    if (!output.empty()) requireSeparateOutput(output, source.dataFiles);
  }
  return {std::move(source), options};
}

}  // namespace hone::cli
