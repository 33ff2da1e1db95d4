#include "tuner/cli/commands.h"

#include <filesystem>

#include "compiler/frontend/model.h"
#include "compiler/passes/passes.h"
#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "database/schema.h"
#include "tuner/model_timer.h"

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

void writeText(const std::string& path, const std::string& text) {
  replaceFile(path, [&](const std::string& partial) { writeFile(partial, text); });
}

void printModelTimes(const PairedTimes& times, const std::string& before,
                     const std::string& after) {
  fmt::print("whole model, median and range of {} interleaved runs:\n", times.after.size());
  fmt::print("  {:10} {}\n  {:10} {}\n  speed-up   {}\n", before + " ms",
             medianAndRange(times.before, 1e3), after + " ms", medianAndRange(times.after, 1e3),
             medianAndRange(times.speedups(), 1));
}

std::string shellWords(const ModelFlags& flags) {
  std::string words = shellWord(flags.path);
  if (!flags.inputShapes.empty()) words += " --input-shapes " + shellWord(flags.inputShapes);
  if (!flags.target.empty()) words += " --target " + shellWord(flags.target);
  for (const std::string& setting : flags.passConfig)
    words += " --pass-config " + shellWord(setting);
  return words;
}

void requireNoDatabase(const std::string& output) {
  require(!isSqliteFile(output),
          "{}: this is a database, and would be overwritten; choose another name", output);
}

PreparedModel prepareModel(const ModelFlags& flags, const std::vector<std::string>& outputs) {
  PreparedModel prepared{parseTarget(flags.target.empty() ? "llvm" : flags.target),
                         PassContext(flags.passConfig)};
  Model model = loadModel(flags.path, parseInputShapes(flags.inputShapes));
  for (const std::string& output : outputs) {
    if (!output.empty()) requireSeparateOutput(output, model.dataFiles);
  }
  for (const std::string& warning : model.warnings) warn(flags.path + ": " + warning);
  prepared.fused =
      withContext(flags.path, [&] { return prepare(std::move(model.graph), prepared.context); });
  return prepared;
}

void requireSeparateOutput(const std::string& output, const std::vector<std::string>& inputs) {
  requireWritable(output);
  for (const std::string& input : inputs) {
    std::error_code missing;
    require(output != input && !std::filesystem::equivalent(output, input, missing),
            "{}: this command also uses that file, and would overwrite it; choose another name",
            output);
  }
}

}  // namespace hone::cli
