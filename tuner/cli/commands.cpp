#include "tuner/cli/commands.h"

#include "compiler/frontend/model.h"
#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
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

void note(const std::string& message) {
  std::fputs(("hone: note: " + message + "\n").c_str(), stderr);
}

IrModule loadModel(const ModelFlags& flags, const std::vector<std::string>& outputs) {
  const std::map<std::string, std::string> formats{
      {"onnx", "ONNX"}, {"tflite", "TFLite"}, {"relay", "hone IR"}};
  require(flags.format.empty() || formats.contains(flags.format),
          "--model-format {} is not supported; export the model to ONNX or TFLite",
          printable(flags.format));
  const InputShapes shapes = parseInputShapes(flags.inputShapes);
  const std::unique_ptr<ModelFile> file = openModel(flags.path);
  Model model = withContext(flags.path, [&] {
    require(flags.format.empty() || file->summary().format.starts_with(formats.at(flags.format)),
            "this is not {}; leave out --model-format", flags.format);
    return std::move(*file).import(shapes);
  });
  for (const std::string& output : outputs) {
    if (!output.empty()) requireSeparateOutput(output, model.dataFiles);
  }
  for (const std::string& warning : model.warnings) warn(flags.path + ": " + warning);
  return std::move(static_cast<IrModule&>(model));
}

PreparedModel prepareModel(const ModelFlags& flags, const std::vector<std::string>& outputs,
                           decltype(PassContext::observer) observer) {
  IrModule model = loadModel(flags, outputs);
  BuildConfig config = configure(flags.build, model);
  for (const std::string& notice : config.notices) note(notice);
  config.context.observer = std::move(observer);
  PreparedModel prepared = withContext(
      flags.path, [&] { return hone::prepareModel(std::move(model), std::move(config)); });
  for (const Setting& codegen : prepared.context.codegens) {
    const std::string name(codegen.kind().name);
    if (std::ranges::count(prepared.module.modules, name, &RuntimeModule::name) == 0)
      warn(fmt::format("{} takes no operator of {}; docs/embedded.md lists those that it takes",
                       name, flags.path));
  }
  return prepared;
}

}  // namespace hone::cli
