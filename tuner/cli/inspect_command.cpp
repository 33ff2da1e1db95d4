#include "compiler/frontend/model.h"
#include "compiler/package/package.h"
#include "compiler/support/error.h"
#include "compiler/support/json.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"
#include "compiler/support/wall_clock.h"
#include "tuner/cli/commands.h"
#include "tuner/cli/decoder_flags.h"

namespace hone::cli {
namespace {

void printOperatorTable(std::string_view format, const std::vector<OperatorFamily>& families) {
  fmt::print("\n## {}\n\n| Family | Operators |\n|---|---|\n", format);
  for (const auto& [name, operators] : families)
    fmt::print("| {} | {} |\n", name, join(operators, ", "));
}

void printPorts(std::string_view title, const std::vector<ModelSummary::Port>& ports) {
  fmt::print("{}:\n", title);
  for (const ModelSummary::Port& port : ports) fmt::print("  {} {}\n", quote(port.name), port.type);
}

void printTasks(const Json& tasks) {
  fmt::print("Tasks:\n");
  for (const Json& task : tasks) {
    std::string line =
        fmt::format("  {:11} {} x{}", task.at("status").get<std::string>(),
                    task.at("name").get<std::string>(), task.at("weight").get<int>());
    if (task.contains("cpu")) line += " for " + task.at("cpu").get<std::string>();
    if (task.contains("record")) {
      const Json& record = task.at("record");
      line +=
          fmt::format(": record {}, {:.2f}x, at {}, hone {}", record.at("id").get<std::string>(),
                      record.at("speedup").get<double>(), printTime(record.at("unix_time")),
                      record.at("hone_version").get<std::string>());
    }
    fmt::print("{}\n", printable(line));
  }
}

/// It loads no code.
void inspectPackage(const std::string& path) {
  const Manifest manifest = manifestOf(path);
  withContext(path, [&] {
    fmt::print("Package of module {} for {}, executor {}, runtime {}, link-params {}\n",
               quote(manifest.module), printable(manifest.target), printable(manifest.executor),
               printable(manifest.runtime), manifest.linkParams ? "on" : "off");
    for (const auto& [title, tensors] :
         {std::pair("Inputs", manifest.inputs), {"Outputs", manifest.outputs}}) {
      std::vector<ModelSummary::Port> ports;
      for (const auto& [name, type] : tensors) ports.push_back({name, print(type)});
      printPorts(title, ports);
    }
    for (const auto& [name, symbol, isDataDependent] : manifest.dimensions)
      fmt::print("Dimension {}: {}{}, {}..{}\n", print(Dim(symbol)),
                 isDataDependent ? "from data, at node " : "", quote(name), symbol.range.lowest,
                 symbol.range.highest);
    if (!manifest.states.empty()) fmt::print("State: {} tensors\n", manifest.states.size());
    if (!manifest.variants.empty())
      fmt::print("Variants: {}\n", printable(join(manifest.variants, ", ")));
    readingJson([&] { printTasks(parseJson(manifest.tasks)); });
  });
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
  if (isPackage(flags.model.path)) return inspectPackage(flags.model.path);
  if (flags.printIr) return fmt::print("{}", print(loadModel(flags.model).module));
  const ImportOptions options = importOptionsOf(flags.model);
  const std::unique_ptr<ModelFile> file = openModel(flags.model.path);
  const ModelSummary summary = withContext(flags.model.path, [&] { return file->summary(); });
  fmt::print("Format: {}\n", summary.format);
  printPorts("Inputs", summary.inputs);
  printPorts("Outputs", summary.outputs);
  fmt::print("Operators:\n");
  for (const auto& [type, use] : summary.operators)
    fmt::print("{:8} {}{}\n", use.uses, printable(type), use.supported ? "" : " (unsupported)");
  if (const std::string words = flagsOfDecoder(summary); !words.empty())
    fmt::print("It is a decoder. To tune or compile it, give:\n  {}\n", words);
  Result<Model> model = attempt([&] { return importModel(std::move(*file), options); });
  if (!model) return fmt::print("It does not import: {}\n", model.reason());
  for (const std::string& warning : model->warnings) warn(flags.model.path + ": " + warning);
  fmt::print("It imports, with these outputs:\n");
  for (const auto& [name, type] : interfaceOf(*model).outputs)
    fmt::print("  {} {}\n", quote(name), model->ranges.describe(type));
}

}  // namespace hone::cli
