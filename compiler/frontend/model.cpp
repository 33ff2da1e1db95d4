#include "compiler/frontend/model.h"

#include <filesystem>
#include <fstream>

#include "compiler/frontend/ir_text.h"
#include "compiler/frontend/states.h"
#include "compiler/frontend/torch_program.h"
#include "compiler/graph/interface.h"
#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view advice;

  bool matches(std::string_view file) const {
    return file.size() >= offset && file.substr(offset).starts_with(bytes);
  }
};

constexpr Signature kTflite{4, "TFL3"};

constexpr auto kOtherFiles = std::to_array<Signature>({
    {0, kGitLfsPrefix, "a Git LFS pointer, not the model; run 'git lfs pull'"},
    {0, "PK\3\4",
     "a zip archive, as PyTorch, Keras and NumPy write; unpack it, or export to ONNX or a .pt2 "
     "file"},
    {0, "\x89HDF", "an HDF5 file, as Keras writes; convert it to TFLite or ONNX"},
    {0, "\x1f\x8b", "compressed with gzip; unpack it"},
    {0, "\x80\2"sv, "a Python pickle, as PyTorch writes; export the model to ONNX"},
    {0, "#[version = ", "TVM's Relay text; name the ONNX or TFLite model that it was made from"},
    {0, "GGUF", "a GGUF file; export the model to ONNX"},
    {0, "SQLite format 3", "a database; name the model"},
    {0, "<!DOCTYPE", "a web page; download the raw file"},
    {0, "<!doctype", "a web page; download the raw file"},
    {0, "<html", "a web page; download the raw file"},
    {4, "ORTM", "in ONNX Runtime's own format; use the .onnx file that it was made from"},
    {257, "ustar", "a tar archive; unpack it, or give a package to hone run"},
});

/// Judges a file by its start, before the rest is read.
void checkFormat(std::string_view start, const std::string& path) {
  require(!start.empty(), "the file is empty; export or download the model again");
  if (kTflite.matches(start)) {
    require(fs::path(path).extension() != ".onnx",
            "this is a TFLite model; rename it to end in .tflite");
    return;
  }
  for (const Signature& other : kOtherFiles)
    require(!other.matches(start), "this is {}", other.advice);
}

ModelSummary::Port portOf(const std::string& name, const TensorType& type) {
  std::vector<ModelSummary::Axis> axes;
  for (const Dim& dim : type.dims()) axes.push_back({dim.varies() ? -1 : dim.constant()});
  return {name, print(type), std::string(info(type.dtype).name), axes};
}

/// The text that hone itself prints of a module.
class IrFile : public ModelFile {
 public:
  explicit IrFile(std::string_view text) : module_(parseIr(text)) {}

  ModelSummary summary() const override {
    const Graph& graph = module_.graph;
    ModelSummary summary{"hone IR"};
    for (const NodeId id : graph.inputs())
      summary.inputs.push_back(portOf(graph[id].name, graph[id].type));
    for (const Output& output : graph.outputs())
      summary.outputs.push_back(
          portOf(output.name, TensorType::of(graph[output.node].type.dtype, output.shape)));
    const auto countOperators = [&](const Graph& of) {
      for (const Node& node : of.nodes()) {
        if (!node.op.empty()) summary.addUse(node.op, true, "");
      }
    };
    countOperators(graph);
    for (const Node& node : graph.nodes()) {
      if (node.function) countOperators(*node.function);
    }
    return summary;
  }

  Model import(const ImportOptions& options) && override {
    require(options.dimensions.empty(),
            "--dim: this text fixes its ranges; print it again from the model");
    require(options.inputValues.empty() && options.outputNames.empty() && options.signature.empty(),
            "this text fixes its inputs and outputs; give --input-value, --output-names and "
            "--signature with the model that it is printed from");
    const InputShapes& shapes = options.shapes;
    std::vector<std::string> names;
    for (const NodeId id : module_.graph.inputs()) {
      const Node& input = module_.graph[id];
      names.push_back(input.name);
      require(!shapes.contains(input.name) || Dims(shapes.at(input.name)) == input.type.dims(),
              "--input-shapes: this text fixes {} at {}; print it again from the model",
              quote(input.name), print(input.type.dims()));
    }
    requireKnownInputs(shapes, names);
    return {std::move(module_)};
  }

 private:
  IrModule module_;
};

bool isIrText(std::string_view start) {
  return trimmed(start).starts_with(kIrMark.substr(0, kIrMark.find(' ')));
}

}  // namespace

std::unique_ptr<ModelFile> parseModel(std::string bytes, const std::string& path) {
  if (isIrText(bytes)) return std::make_unique<IrFile>(bytes);
  checkFormat(bytes, path);
  if (kTflite.matches(bytes)) return parseTflite(std::move(bytes));
  if (fs::path(path).extension() != ".tflite") return parseOnnx(bytes, path);
  try {
    parseOnnx(bytes, path);
  } catch (const Error&) {
    fail("this is not a TFLite model; convert or download it again");
  }
  fail("this is an ONNX model; rename it to end in .onnx");
}

std::unique_ptr<ModelFile> openModel(const std::string& path, const std::string& copy) {
  if (copy.empty() && isTorchProgram(path)) return openTorchProgram(path);
  const std::string& source = copy.empty() ? path : copy;
  requireFile(source);
  if (fs::is_regular_file(source)) {
    std::string start(512, '\0');
    start.resize(
        std::ifstream(source, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
    withContext(path, [&] {
      checkFormat(start, path);
      require(kTflite.matches(start) || isIrText(start) || fs::file_size(source) < INT32_MAX,
              "the file exceeds 2 GiB, the most that ONNX can hold; save it with external data");
    });
  }
  std::string bytes = readFile(source);
  return withContext(path, [&] { return parseModel(std::move(bytes), path); });
}

Error withLegend(const Error& error, const std::vector<Dimension>& dimensions) {
  const std::string message = error.what();
  const std::vector<std::string> words = split(message, " ,;:()[]+-*/");
  Ranges named;
  std::ranges::copy_if(dimensions, std::back_inserter(named.dimensions), [&](const Dimension& one) {
    return contains(words, print(Dim(one.symbol)));
  });
  if (named.dimensions.empty()) return error;
  return Error(fmt::format("{} ({})", message, named.legend()), error.kind());
}

Model importModel(ModelFile&& file, const ImportOptions& options) {
  Model model = std::move(file).import(options);
  tieStates(model, options.states);
  interfaceOf(model);  // Fails if a run could not know some dimension.
  return model;
}

Model loadModel(const std::string& path, const ImportOptions& options) {
  const std::unique_ptr<ModelFile> file = openModel(path);
  return withContext(path, [&] { return importModel(std::move(*file), options); });
}

}  // namespace hone
