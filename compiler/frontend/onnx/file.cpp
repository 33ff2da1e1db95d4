// An ONNX file as a whole: its summary, its inputs and its outputs.

#include "compiler/frontend/choices.h"
#include "compiler/frontend/compose/collections.h"
#include "compiler/frontend/onnx/edits.h"
#include "compiler/frontend/onnx/input_binder.h"
#include "compiler/frontend/onnx/walker.h"
#include "compiler/frontend/torch_program.h"

namespace hone {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 27;

ModelSummary::Port describe(const onnx::ValueInfoProto& port) {
  if (!port.type().has_tensor_type())
    return {port.name(), port.type().value_case() != 0 ? "not a tensor" : "?"};
  const auto& type = port.type().tensor_type();
  std::vector<std::string> extents;
  std::vector<ModelSummary::Axis> axes;
  for (const auto& dim : type.shape().dim()) {
    const bool isFixed = dim.has_dim_value() && dim.dim_value() >= 0;
    axes.push_back({isFixed ? dim.dim_value() : -1, dim.dim_param()});
    extents.push_back(isFixed                   ? std::to_string(dim.dim_value())
                      : dim.dim_param().empty() ? "?"
                                                : printable(dim.dim_param()));
  }
  return {port.name(),
          fmt::format("{}[{}]", onnxTypeName(type.elem_type()),
                      type.has_shape() ? join(extents, ",") : "..."),
          onnxTypeName(type.elem_type()), type.has_shape() ? std::optional(axes) : std::nullopt};
}

/// With -1 for each extent that is open.
Shape declaredShape(const onnx::ValueInfoProto& input) {
  Shape shape;
  for (const auto& dim : input.type().tensor_type().shape().dim())
    shape.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value() : -1);
  return shape;
}

/// A sequence gives an output for each of its tensors.
void addOutput(const OnnxWalker& walker, const std::string& name, const Value& value,
               int declaredType) {
  if (isCollection(value)) {
    const Values elements = withContext("output " + quote(name), [&] { return elementsOf(value); });
    for (int i = 0; i < count(elements); ++i)
      addOutput(walker, fmt::format("{}.{}", name, i), elements[i], 0);
    return;
  }
  require(!walker.isWidened(value), ErrorKind::Unsupported,
          "output {} is bfloat16 or float8, which only weights may be; cast it to float32",
          quote(name));
  const bool isHalf =
      value.dtype() == DType::Float32 &&
      (declaredType != 0 ? declaredType == onnx::TensorProto::FLOAT16 : walker.isHalf(value));
  value.builder().graph.addOutput(name, (isHalf ? value.cast(DType::Float16) : value).id());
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

void addDataFile(const onnx::TensorProto& tensor, std::set<std::string>& locations) {
  for (const auto& field : tensor.external_data()) {
    if (field.key() == "location" && tensor.data_location() == onnx::TensorProto::EXTERNAL)
      locations.insert(field.value());
  }
}

void addDataFiles(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
                  std::set<std::string>& locations) {
  for (const onnx::NodeProto& node : nodes) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      addDataFile(attribute.t(), locations);
      for (const onnx::TensorProto& tensor : attribute.g().initializer())
        addDataFile(tensor, locations);
      addDataFiles(attribute.g().node(), locations);
    }
  }
}

class OnnxFile : public ModelFile {
 public:
  OnnxFile(const std::string& bytes, std::string path) : path_(std::move(path)) {
    require(model_.ParseFromString(bytes) && model_.has_graph(),
            "this is not an ONNX or TFLite model, or it is cut short; export or download it again");
    require(model_.opset_import_size() > 0,
            "the model names no opset; the file is cut short or damaged, so export it again");
    opset_ = defaultOpset(model_.opset_import()).value_or(kNewestOpset);
    unwrapOptionals(*model_.mutable_graph());
  }

  ModelSummary summary() const override {
    ModelSummary summary{fmt::format("ONNX, opset {}", opset_)};
    for (const onnx::ValueInfoProto* input : inputs()) summary.inputs.push_back(describe(*input));
    for (const auto& output : model_.graph().output()) summary.outputs.push_back(describe(output));
    const OperatorCounter counter(model_, true, summary);
    summary.metadata = {model_.producer_name(),
                        model_.graph().name(),
                        model_.domain(),
                        model_.doc_string(),
                        model_.graph().doc_string(),
                        model_.has_model_version() ? model_.model_version() : INT64_MAX};
    for (const auto& property : model_.metadata_props())
      summary.metadata.properties[property.key()] = property.value();
    return summary;
  }

  std::set<std::string> dataLocations() const override {
    std::set<std::string> locations;
    for (const onnx::TensorProto& tensor : model_.graph().initializer())
      addDataFile(tensor, locations);
    addDataFiles(model_.graph().node(), locations);
    for (const onnx::FunctionProto& function : model_.functions())
      addDataFiles(function.node(), locations);
    return locations;
  }

  Model import(const ImportOptions& options) && override {
    const bool isTraced = std::ranges::count(model_.metadata_props(), kProgramRanges,
                                             &onnx::StringStringEntryProto::key) > 0;
    Model model = importGraph(isTraced ? withRangesOfProgram(options, summary()) : options);
    model.isTraced = isTraced;
    return model;
  }

 private:
  Model importGraph(const ImportOptions& options) {
    require(options.signature.empty(),
            "--signature: only a TFLite model has signatures; leave the flag out");
    if (!options.outputNames.empty()) cutAt(*model_.mutable_graph(), options.outputNames);
    // A branch that is not taken may hold anything.
    ModelSummary certain;
    const OperatorCounter counter(model_, false, certain);
    certain.admit(options.customOperators);
    if (!certain.unsupported().empty()) requireSupported(options);
    require(opset_ >= kOldestOpset,
            "opset {} is too old; raise it to {} or later with onnx.version_converter", opset_,
            kOldestOpset);
    const onnx::GraphProto& proto = model_.graph();
    require(proto.output_size() > 0, "the model has no outputs; export it again");
    require(proto.sparse_initializer_size() == 0, ErrorKind::Unsupported,
            "sparse initializers are not supported; store them densely");
    detachAxes(*model_.mutable_graph(), options.detachedAxes);
    batchAxis_ = openBatch(*model_.mutable_graph(), options);
    std::vector<const onnx::ValueInfoProto*> passed = inputs();
    std::vector<std::string> names(passed.size());
    std::ranges::transform(passed, names.begin(), &onnx::ValueInfoProto::name);
    requireKnownValues(options, names);
    // One with a value still binds its dimensions, if it is given a shape too.
    std::erase_if(passed, [&](const auto* input) {
      return options.inputValues.contains(input->name()) && !options.shapes.contains(input->name());
    });
    InputBinder binder(passed, options);
    OnnxTensorReader tensors(path_, options.copies);
    initializers_.resize(proto.initializer_size());
    for (;;) {
      try {
        Model model = convert(binder, tensors, options);
        binder.requireAllBound();
        return model;
      } catch (const InputBinder::Settled&) {
        continue;
      } catch (const Error&) {
        // An open dimension is the likelier cause.
        if (binder.maySettle()) binder.requireAllBound();
        throw;
      }
    }
  }

  void requireSupported(const ImportOptions& options) const {
    ModelSummary all = summary();
    all.admit(options.customOperators);
    all.requireSupported();
  }

  Model convert(InputBinder& binder, OnnxTensorReader& tensors, const ImportOptions& options) {
    Graph graph;
    Builder builder(graph);
    startTranslation(builder, binder.varying(), options);
    try {
      translate(builder, binder, tensors, options);
    } catch (const Error& error) {
      const std::string advice = batchAxis_ && graph.size() > count(inputs())
                                     ? "; the model was exported for a batch of 1, and a constant "
                                       "may still hold that, so export it with a dynamic batch"
                                     : "";
      throw withLegend(Error(error.what() + advice, error.kind()), builder.ranges.dimensions);
    }
    if (opset_ > kNewestOpset)
      builder.warnings.push_back(
          fmt::format("opset {} is read as {}, the newest that hone knows", opset_, kNewestOpset));
    Model model = finishTranslation(builder);
    model.dataFiles = tensors.dataFiles();
    return model;
  }

  void translate(Builder& builder, InputBinder& binder, OnnxTensorReader& tensors,
                 const ImportOptions& options) {
    onnx::GraphProto& proto = *model_.mutable_graph();
    builder.onEquality = std::bind_front(&InputBinder::learn, &binder);
    OnnxWalker walker(builder, tensors, functionsOf(model_), [&] { requireSupported(options); });
    walker.customOperators = options.customOperators;
    OnnxWalker::Scope scope{.opset = opset_};
    addInputs(builder, walker, scope, binder, options);
    auto values = initializers_.begin();
    for (onnx::TensorProto& tensor : *proto.mutable_initializer()) {
      walker.addInitializer(scope, tensor, *values++);
      std::string().swap(*tensor.mutable_raw_data());  // Keeps one copy of the weights, not two.
    }
    walker.convertNodes(scope, proto.node());
    for (const auto& output : proto.output())
      addOutput(walker, output.name(), scope.find(output.name()),
                output.type().tensor_type().elem_type());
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
                 InputBinder& binder, const ImportOptions& options) const {
    for (const onnx::ValueInfoProto* input : inputs()) {
      withContext("input " + quote(input->name()), [&] {
        require(input->type().has_tensor_type(), "only tensors are supported");
        const DType dtype = onnxDType(input->type().tensor_type().elem_type());
        if (const auto text = options.inputValues.find(input->name());
            text != options.inputValues.end()) {
          const Shape shape = options.shapes.contains(input->name())
                                  ? options.shapes.at(input->name())
                                  : declaredShape(*input);
          return walker.define(scope, input->name(),
                               constantInput(builder, text->second, dtype, shape));
        }
        const Dims shape = binder.bind(*input);
        if (batchAxis_ && batchAxis_->first == input->name() && shape[batchAxis_->second] != 1)
          walker.newBatch = shape[batchAxis_->second];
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
  std::optional<std::pair<std::string, int>> batchAxis_;  ///< If the user overrides one.
  int64_t opset_ = 0;
};

}  // namespace

std::unique_ptr<ModelFile> parseOnnx(const std::string& bytes, const std::string& path) {
  return std::make_unique<OnnxFile>(bytes, path);
}

}  // namespace hone
