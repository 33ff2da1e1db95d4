#pragma once

#include <memory>
#include <set>

#include "compiler/frontend/import_options.h"
#include "compiler/frontend/summary.h"
#include "compiler/graph/ir_module.h"

namespace hone {

struct Model : IrModule {
  std::vector<std::string> warnings;
  std::vector<std::string> dataFiles;  ///< What was read besides the model's own file.
};

/// A parsed model of any format.
class ModelFile {
 public:
  virtual ~ModelFile() = default;
  virtual ModelSummary summary() const = 0;
  /// Of its data files, as it names them.
  virtual std::set<std::string> dataLocations() const { return {}; }
  /// Converts it, with extents for every input. That may use up the file's weights.
  virtual Model import(const ImportOptions& options) && = 0;
};

/// Parses `bytes` by their content. `path` must not claim another format, and locates data files.
std::unique_ptr<ModelFile> parseModel(std::string bytes, const std::string& path);
/// Reads `copy` in its place, if there is one.
std::unique_ptr<ModelFile> openModel(const std::string& path, const std::string& copy = "");

/// The path of a data file. Fails if it is missing, or lies where a model may not reach.
std::string locateDataFile(const std::string& modelPath, const std::string& location);

Model loadModel(const std::string& path, const ImportOptions& options);

/// Also ties its states.
Model importModel(ModelFile&& file, const ImportOptions& options);

/// `error`, and the names of the symbols if it has any.
Error withLegend(const Error& error, const std::vector<Dimension>& dimensions);

std::unique_ptr<ModelFile> parseOnnx(const std::string& bytes, const std::string& path);
std::unique_ptr<ModelFile> parseTflite(std::string bytes);

std::vector<OperatorFamily> onnxOperators();
std::vector<OperatorFamily> tfliteOperators();

}  // namespace hone
