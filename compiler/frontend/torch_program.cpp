#include "compiler/frontend/torch_program.h"

#include <filesystem>

#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/process.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr const char* kExportScript =
#include "torch_export.inc"
    ;

// The script has these two as well.
constexpr const char* kWeightsLocation = "weights";
constexpr int64_t kUnbounded = INT32_MAX;

class TorchProgram : public ModelFile {
 public:
  explicit TorchProgram(const std::string& path)
      : files_(translateTorchProgram(path)), onnx_(openModel(path, files_.at("")->path())) {}

  ModelSummary summary() const override {
    ModelSummary summary = onnx_->summary();
    summary.format = "PyTorch program, as " + summary.format;
    return summary;
  }

  Model import(const ImportOptions& options) && override {
    ImportOptions own = options;
    own.copies = copiesOf(files_);
    Model model = std::move(*onnx_).import(own);
    model.dataFiles.clear();
    return model;
  }

 private:
  OpenFiles files_;
  std::unique_ptr<ModelFile> onnx_;
};

/// What the user has given for one axis.
std::optional<Interval> givenFor(const ImportOptions& options, const ModelSummary::Port& input,
                                 int axis) {
  const auto shape = options.shapes.find(input.name);
  if (shape != options.shapes.end() && axis < count(shape->second))
    return Interval{shape->second[axis], shape->second[axis]};
  for (const std::string& name : {nameOfAxis(input.name, axis), input.axes.value()[axis].name}) {
    if (options.dimensions.contains(name)) return options.dimensions.at(name);
  }
  return std::nullopt;
}

}  // namespace

bool isTorchProgram(const std::string& path) {
  return lowerCase(std::filesystem::path(path).extension().string()) == ".pt2";
}

OpenFiles translateTorchProgram(const std::string& path) {
  requireFile(path);
  OpenFiles files{{"", UnnamedFile::inMemory()}, {kWeightsLocation, UnnamedFile::inTempFolder()}};
  const std::shared_ptr<const UnnamedFile> refusal = UnnamedFile::inMemory();
  std::vector<std::string> command{pythonProgram(), "-P", "-c", kExportScript, path};
  std::vector<int> descriptors;
  for (const auto& file : {files.at(""), files.at(kWeightsLocation), refusal}) {
    descriptors.push_back(file->descriptor());
    command.push_back(file->path());
  }
  withContext(path, [&] {
    Process python = withContext("a .pt2 file needs Python, which HONE_PYTHON can name", [&] {
      return Process(command, Process::Stderr::Capture, "", Process::Terminal::Detached,
                     descriptors);
    });
    const std::string output = python.receiveUntilClosed();
    const std::string failure = python.wait();
    require(refusal->size() == 0, "{}", printable(refusal->read(0, refusal->size())));
    require(failure.empty(), ErrorKind::System, "{} failed ({}):\n{}", command[0], failure, output);
  });
  return files;
}

std::unique_ptr<ModelFile> openTorchProgram(const std::string& path) {
  return std::make_unique<TorchProgram>(path);
}

ImportOptions withRangesOfProgram(ImportOptions options, const ModelSummary& program) {
  for (const auto& [name, exported] :
       parseDimensions(split(program.metadata.properties.at(kProgramRanges), ","))) {
    bool isGiven = false;
    for (const ModelSummary::Port& input : program.inputs) {
      for (int axis = 0; input.axes && axis < count(*input.axes); ++axis) {
        const std::optional<Interval> given = givenFor(options, input, axis);
        if (!given || (*input.axes)[axis].name != name) continue;
        isGiven = true;
        require(given->lowest >= exported.lowest && given->highest <= exported.highest,
                ErrorKind::BadShape,
                "the program was exported for {} in {}..{}, and not {}..{}; keep within that, or "
                "export it again with a wider Dim",
                quote(name), exported.lowest, exported.highest, given->lowest, given->highest);
      }
    }
    if (!isGiven && exported.highest < kUnbounded) options.dimensions[name] = exported;
  }
  return options;
}

}  // namespace hone
