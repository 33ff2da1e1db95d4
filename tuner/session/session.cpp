#include "tuner/session/session.h"

#include "compiler/frontend/model.h"
#include "compiler/support/text.h"

namespace hone {

SourceModel readModel(const std::string& path, const std::string& format, const InputShapes& shapes,
                      const Listener& listener) {
  const std::map<std::string, std::string> formats{
      {"onnx", "ONNX"}, {"tflite", "TFLite"}, {"relay", "hone IR"}};
  require(format.empty() || formats.contains(format),
          "--model-format {} is not supported; export the model to ONNX or TFLite",
          printable(format));
  const std::unique_ptr<ModelFile> file = openModel(path);
  Model model = withContext(path, [&] {
    require(format.empty() || file->summary().format.starts_with(formats.at(format)),
            "this is not {}; leave out --model-format", format);
    return std::move(*file).import(shapes);
  });
  for (const std::string& warning : model.warnings)
    listener.onWarning(fmt::format("{}: {}", path, warning));
  return {path, std::move(static_cast<IrModule&>(model)), std::move(model.dataFiles)};
}

Session::Session(SourceModel source, const SessionOptions& options)
    : path_(std::move(source.path)) {
  BuildConfig config = configure(options.build, source.module);
  for (const std::string& notice : config.notices) options.listener.onNote(notice);
  config.context.observer = options.onPass;
  model_ =
      withContext(path_, [&] { return prepareModel(std::move(source.module), std::move(config)); });
  for (const Setting& codegen : model_.context.codegens) {
    const std::string name(codegen.kind().name);
    if (std::ranges::count(model_.module.modules, name, &RuntimeModule::name) > 0) continue;
    options.listener.onWarning(fmt::format(
        "{} takes no operator of {}; docs/embedded.md lists those that it takes", name, path_));
  }
  prepareSeconds_ = secondsSince(options.start);
  tasks_ = tasksOf(model_.module.graph);
}

Coverage Session::schedulesFrom(std::span<Database> databases) const {
  return applyBest(tasks_, model_.target, model_.context, databases);
}

Coverage Session::schedulesFrom(const LockFile& lock) const { return lock.apply(tasks_, model_); }

BuiltPackage Session::build(const Coverage& coverage, const std::string& moduleName,
                            const std::string& folder,
                            const std::function<void()>& beforeKernel) const {
  return buildWith(coverage, model_, {moduleName, model_.format, describeTasks(coverage)}, folder,
                   beforeKernel);
}

std::vector<Database> openDatabases(const std::vector<std::string>& paths) {
  std::vector<Database> databases;
  databases.reserve(paths.size());
  for (const std::string& path : paths) databases.emplace_back(path, Database::Mode::Read);
  return databases;
}

}  // namespace hone
