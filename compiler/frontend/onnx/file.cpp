// An ONNX file as a whole: its summary, its inputs and its outputs.

#include "compiler/frontend/model.h"
#include "compiler/frontend/onnx/input_binder.h"
#include "compiler/frontend/onnx/walker.h"

namespace hone {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 27;

ModelSummary::Port describe(const onnx::ValueInfoProto& port) {
  if (!port.type().has_tensor_type())
    return {port.name(), port.type().value_case() != 0 ? "not a tensor" : "?"};
  const auto& type = port.type().tensor_type();
  std::vector<std::string> extents;
  for (const auto& dim : type.shape().dim()) {
    const bool isFixed = dim.has_dim_value() && dim.dim_value() >= 0;
    extents.push_back(isFixed                   ? std::to_string(dim.dim_value())
                      : dim.dim_param().empty() ? "?"
                                                : printable(dim.dim_param()));
  }
  return {port.name(), fmt::format("{}[{}]", onnxTypeName(type.elem_type()),
                                   type.has_shape() ? join(extents, ",") : "...")};
}

/// Counts the operators of a model, and those of each function that it calls once.
class OperatorCounter {
 public:
  OperatorCounter(const onnx::ModelProto& model, bool inBranches, ModelSummary& summary)
      : functions_(functionsOf(model)), inBranches_(inBranches), summary_(summary) {
    for (pending_ = {&model.graph().node()}; !pending_.empty(); pending_.pop_front()) {
      for (const onnx::NodeProto& node : *pending_.front()) add(node);
    }
  }

 private:
  void add(const onnx::NodeProto& node) {
    const std::string type = typeOf(node);
    const auto function = functions_.find(type);
    const bool isCall = function != functions_.end();
    if (isCall && !summary_.operators.contains(type)) pending_.push_back(&function->second->node());
    summary_.addUse(type, isCall || findOnnxConverter(type) != nullptr, labelOf(node));
    for (const auto& attribute : node.attribute()) {
      if (attribute.has_g() && (inBranches_ || type != "If"))
        pending_.push_back(&attribute.g().node());
    }
  }

  OnnxFunctions functions_;
  bool inBranches_;
  ModelSummary& summary_;
  std::deque<const google::protobuf::RepeatedPtrField<onnx::NodeProto>*> pending_;
};

class OnnxFile : public ModelFile {
 public:
  OnnxFile(const std::string& bytes, std::string path) : path_(std::move(path)) {
    require(model_.ParseFromString(bytes) && model_.has_graph(),
            "this is not an ONNX or TFLite model, or it is cut short; export or download it again");
    require(model_.opset_import_size() > 0,
            "the model names no opset; the file is cut short or damaged, so export it again");
    opset_ = defaultOpset(model_.opset_import()).value_or(kNewestOpset);
  }

  ModelSummary summary() const override {
    ModelSummary summary{fmt::format("ONNX, opset {}", opset_)};
    for (const onnx::ValueInfoProto* input : inputs()) summary.inputs.push_back(describe(*input));
    for (const auto& output : model_.graph().output()) summary.outputs.push_back(describe(output));
    const OperatorCounter counter(model_, true, summary);
    return summary;
  }

  Model import(const ImportOptions& options) && override {
    // A branch that is not taken may hold anything.
    ModelSummary certain;
    const OperatorCounter counter(model_, false, certain);
    if (!certain.unsupported().empty()) summary().requireSupported();
    require(opset_ >= kOldestOpset,
            "opset {} is too old; raise it to {} or later with onnx.version_converter", opset_,
            kOldestOpset);
    const onnx::GraphProto& proto = model_.graph();
    require(proto.output_size() > 0, "the model has no outputs; export it again");
    require(proto.sparse_initializer_size() == 0,
            "sparse initializers are not supported; store them densely");
    InputBinder binder(inputs(), options);
    OnnxTensorReader tensors(path_);
    initializers_.resize(proto.initializer_size());
    for (;;) {
      try {
        Model model = convert(binder, tensors);
        binder.requireAllBound();
        return model;
      } catch (const InputBinder::Settled&) {
        continue;
      } catch (const Error& error) {
        // An open dimension is the likelier cause.
        if (binder.maySettle()) binder.requireAllBound();
        throw withLegend(error, binder.varying());
      }
    }
  }

 private:
  Model convert(InputBinder& binder, OnnxTensorReader& tensors) {
    onnx::GraphProto& proto = *model_.mutable_graph();
    Graph graph;
    Builder builder(graph);
    builder.onEquality = std::bind_front(&InputBinder::learn, &binder);
    OnnxWalker walker(builder, tensors, functionsOf(model_), [&] { summary().requireSupported(); });
    OnnxWalker::Scope scope{.opset = opset_};
    addInputs(builder, walker, scope, binder);
    auto values = initializers_.begin();
    for (onnx::TensorProto& tensor : *proto.mutable_initializer()) {
      walker.addInitializer(scope, tensor, *values++);
      std::string().swap(*tensor.mutable_raw_data());  // Keeps one copy of the weights, not two.
    }
    walker.convertNodes(scope, proto.node());
    for (const auto& output : proto.output()) {
      const Value value = scope.find(output.name());
      const int declared = output.type().tensor_type().elem_type();
      const bool isHalf =
          value.dtype() == DType::Float32 &&
          (declared != 0 ? declared == onnx::TensorProto::FLOAT16 : walker.isHalf(value));
      graph.addOutput(output.name(), (isHalf ? value.cast(DType::Float16) : value).id());
    }
    if (opset_ > kNewestOpset)
      walker.warnings.push_back(
          fmt::format("opset {} is read as {}, the newest that hone knows", opset_, kNewestOpset));
    return {{.graph = removeDeadNodes(graph), .ranges = {binder.varying(), builder.requirements}},
            std::move(walker.warnings),
            tensors.dataFiles()};
  }

  /// An input that has an initializer is a constant.
  std::vector<const onnx::ValueInfoProto*> inputs() const {
    std::unordered_set<std::string_view> constants;
    for (const onnx::TensorProto& tensor : model_.graph().initializer())
      constants.insert(tensor.name());
    std::vector<const onnx::ValueInfoProto*> found;
    for (const onnx::ValueInfoProto& input : model_.graph().input()) {
      if (!constants.contains(input.name())) found.push_back(&input);
    }
    return found;
  }

  void addInputs(Builder& builder, OnnxWalker& walker, OnnxWalker::Scope& scope,
                 InputBinder& binder) const {
    for (const onnx::ValueInfoProto* input : inputs()) {
      withContext("input " + quote(input->name()), [&] {
        require(input->type().has_tensor_type(), "only tensors are supported");
        const DType dtype = onnxDType(input->type().tensor_type().elem_type());
        const Dims shape = binder.bind(*input);
        builder.label = input->name();
        // Open dimensions are reported below, whatever size they would come to.
        if (!binder.maySettle() && shape.varies()) return;
        walker.define(scope, input->name(),
                      builder[builder.graph.addInput(input->name(), TensorType::of(dtype, shape))]);
      });
    }
    if (!binder.maySettle()) binder.requireAllBound();
  }

  std::string path_;
  onnx::ModelProto model_;
  std::vector<Tensor> initializers_;  ///< Read once, though the import may start again.
  int64_t opset_ = 0;
};

}  // namespace

std::unique_ptr<ModelFile> parseOnnx(const std::string& bytes, const std::string& path) {
  return std::make_unique<OnnxFile>(bytes, path);
}

}  // namespace hone
