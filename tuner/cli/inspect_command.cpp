#include "compiler/frontend/model.h"
#include "compiler/support/error.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"
#include "tuner/cli/commands.h"

namespace hone::cli {
namespace {

void printOperatorTable(std::string_view format, const std::vector<OperatorFamily>& families) {
  fmt::print("\n## {}\n\n| Family | Operators |\n|---|---|\n", format);
  for (const auto& [name, operators] : families)
    fmt::print("| {} | {} |\n", name, join(operators, ", "));
}

void printPorts(std::string_view title, const std::vector<ModelSummary::Port>& ports) {
  fmt::print("{}:\n", title);
  for (const auto& [name, type] : ports) fmt::print("  {} {}\n", quote(name), type);
}

}  // namespace

void inspect(const InspectFlags& flags) {
  if (flags.operators) {
    fmt::print(
        "# Operators\n\nThis is the output of `hone inspect --operators`. See [Models](models.md) "
        "for limits.\n");
    printOperatorTable("ONNX", onnxOperators());
    printOperatorTable("TFLite", tfliteOperators());
    return;
  }
  const InputShapes shapes = parseInputShapes(flags.inputShapes);
  const std::unique_ptr<ModelFile> file = openModel(flags.path);
  const ModelSummary summary = withContext(flags.path, [&] { return file->summary(); });
  fmt::print("Format: {}\n", summary.format);
  printPorts("Inputs", summary.inputs);
  printPorts("Outputs", summary.outputs);
  fmt::print("Operators:\n");
  for (const auto& [type, use] : summary.operators)
    fmt::print("{:8} {}{}\n", use.uses, printable(type), use.supported ? "" : " (unsupported)");
  Result<Model> model = attempt([&] { return std::move(*file).import(shapes); });
  if (!model) return fmt::print("It does not import: {}\n", model.reason());
  for (const std::string& warning : model->warnings) warn(flags.path + ": " + warning);
  fmt::print("It imports, with these outputs:\n");
  for (const Output& output : model->graph.outputs())
    fmt::print("  {} {}\n", quote(output.name), print(model->graph[output.node].type));
}

}  // namespace hone::cli
