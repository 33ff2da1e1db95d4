#include "tuner/cli/commands.h"

#include <filesystem>

#include "compiler/frontend/model.h"
#include "compiler/passes/passes.h"
#include "compiler/support/error.h"
#include "compiler/support/files.h"

namespace hone::cli {

void warn(const std::string& message) { fmt::print(stderr, "hone: warning: {}\n", message); }

PreparedModel prepareModel(const ModelFlags& flags, const std::vector<std::string>& outputs) {
  PreparedModel prepared{parseTarget(flags.target), PassContext(flags.passConfig)};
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
