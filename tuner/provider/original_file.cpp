#include "tuner/provider/original_file.h"

#include <onnx/onnx_pb.h>

#include "compiler/frontend/onnx/tensors.h"
#include "compiler/support/result.h"
#include "tuner/api/engine_state.h"

namespace hone::provider {
namespace {

bool hasPortsOf(const Declaration& declaration, const Ort::ConstNode& fused) {
  const std::vector<std::string> inputs = namesOf(fused.GetInputs());
  const auto isIn = [](const std::vector<Declaration::Port>& ports) {
    return [&ports](const std::string& name) { return portNamed(ports, name) != nullptr; };
  };
  return inputs.size() == declaration.inputs.size() &&
         std::ranges::all_of(inputs, isIn(declaration.inputs)) &&
         std::ranges::all_of(namesOf(fused.GetOutputs()), isIn(declaration.outputs));
}

/// A session's options can replace the tensors of data files. One that ONNX Runtime has folded into
/// another cannot be compared, so it passes only if `trustsFolded`.
bool hasDataOf(const ModelFiles& files, const Ort::ConstGraph& graph, bool trustsFolded) {
  if (files.declaration().dataLocations.empty()) return true;
  std::map<std::string, Ort::ConstValueInfo> held;
  for (const Ort::ConstValueInfo& one : graph.GetInitializers()) held.emplace(one.GetName(), one);
  bool isSame = false;
  files.whileUnchanged([&](const OpenFiles& open) {
    const std::map<std::string, std::string> copies = copiesOf(open);
    OnnxTensorReader reader(files.path(), copies);
    onnx::ModelProto model;
    isSame = model.ParseFromString(open.at("")->read(0, open.at("")->size())) &&
             std::ranges::all_of(model.graph().initializer(), [&](const onnx::TensorProto& tensor) {
               if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return true;
               if (!held.contains(tensor.name())) return trustsFolded;
               Ort::ConstValue value;
               Ort::ThrowOnError(held.at(tensor.name()).GetInitializer(value));
               const auto size = static_cast<int64_t>(value.GetTensorSizeInBytes());
               return reader.readStored(tensor, {DType::UInt8, {size}}).bytes() ==
                      std::string_view(static_cast<const char*>(value.GetTensorRawData()), size);
             });
  });
  return isSame;
}

}  // namespace

std::optional<v1::Engine> engineOfOriginalFile(const Ort::ConstGraph& graph,
                                               const Ort::ConstNode& fused,
                                               const Options& options) {
  const std::string path = graph.GetModelPath();
  if (path.empty()) return std::nullopt;
  Result<v1::Engine> opened = attempt([&] {
    v1::Engine engine = v1::unstartedEngine(path, {}, options.engine, {});
    const ModelFiles& files = engine.state->builds().files();
    // Whoever names a database has tuned this very file.
    require(hasPortsOf(files.declaration(), fused) &&
                hasDataOf(files, graph, !options.engine.database.empty()),
            "the session runs another model");
    return engine;
  });
  return opened ? std::optional(*opened) : std::nullopt;
}

}  // namespace hone::provider
