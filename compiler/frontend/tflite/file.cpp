// A TFLite file as a whole: its verification, its summary, and the walk over its subgraphs.

#include "compiler/frontend/model.h"
#include "compiler/frontend/tflite/tensors.h"
#include "compiler/frontend/tflite/variables.h"
#include "compiler/support/result.h"

namespace hone {
namespace {

template <class T>
int sizeOf(const flatbuffers::Vector<T>* list) {
  return list == nullptr ? 0 : static_cast<int>(list->size());
}

template <class T>
const T& entry(const flatbuffers::Vector<flatbuffers::Offset<T>>* list, int64_t position,
               std::string_view what) {
  require(position >= 0 && position < sizeOf(list),
          "there is no {} {}; the file is damaged, so convert the model again", what, position);
  return *list->Get(position);
}

std::string nameOf(const tfl::Subgraph& graph, int64_t tensor) {
  const std::string name = flatbuffers::GetString(entry(graph.tensors(), tensor, "tensor").name());
  return name.empty() ? fmt::format("tensor_{}", tensor) : name;
}

std::string labelOf(const tfl::Subgraph& graph, const tfl::Operator& op) {
  return sizeOf(op.outputs()) > 0 ? nameOf(graph, op.outputs()->Get(0)) : "";
}

std::string typeOf(const tfl::Model& model, const tfl::Operator& op) {
  const tfl::OperatorCode& code = entry(model.codes(), op.code_index(), "operator code");
  const tfl::Builtin builtin = std::max(code.code(), static_cast<tfl::Builtin>(code.short_code()));
  if (builtin == tfl::Builtin::CUSTOM)
    return "CUSTOM " + flatbuffers::GetString(code.custom_name());
  const std::string name = tfl::EnumNameBuiltin(builtin);
  return name.empty() ? fmt::format("BUILTIN {}", static_cast<int>(builtin)) : name;
}

ModelSummary::Port describe(const tfl::Subgraph& graph, int64_t index) {
  const tfl::Tensor& tensor = entry(graph.tensors(), index, "tensor");
  std::string type = lowerCase(tfl::EnumNameTensorType(tensor.type()));
  type += print(listOf(tensor.shape()));
  if (const Shape signature = listOf(tensor.signature()); contains(signature, -1))
    type += ", resizable as " + print(signature);
  const tfl::Quantization* quantization = tensor.quantization();
  if (quantization != nullptr && sizeOf(quantization->scales()) == 1)
    type += fmt::format(", scale {}, zero point {}", quantization->scales()->Get(0),
                        join(listOf(quantization->zero_points()), ","));
  return {nameOf(graph, index), type};
}

class Walker {
 public:
  Walker(std::string_view file, const tfl::Model& model, Builder& builder, bool keepsVariables)
      : variables(builder),
        file_(file),
        model_(model),
        builder_(builder),
        keepsVariables_(keepsVariables) {}

  Values call(int subgraph, const Values& inputs) {
    constexpr int kDeepestNesting = 64;
    const tfl::Subgraph& graph = entry(model_.subgraphs(), subgraph, "subgraph");
    require(++depth_ <= kDeepestNesting, "subgraphs nest deeper than the limit of {}",
            kDeepestNesting);
    steps_ += sizeOf(graph.operators()) + 1;
    require(steps_ <= kMostNodes, "the model unrolls into more than the limit of {} nodes",
            kMostNodes);
    require(sizeOf(graph.inputs()) == count(inputs), "subgraph {} takes {} inputs, not {}",
            subgraph, sizeOf(graph.inputs()), inputs.size());
    Scope scope{graph};
    for (int i = 0; i < count(inputs); ++i) scope.values[graph.inputs()->Get(i)] = inputs[i];
    for (int i = 0; i < sizeOf(graph.operators()); ++i) {
      const tfl::Operator& op = *graph.operators()->Get(i);
      withContext(fmt::format("node {} ({})", quote(labelOf(graph, op)), typeOf(model_, op)),
                  [&] { convert(scope, op); });
    }
    Values outputs;
    for (const int64_t output : listOf(graph.outputs()))
      outputs.push_back(operand(scope, output, true).value);
    --depth_;
    return outputs;
  }

  TfliteVariables variables;
  bool forgetsState = false;

 private:
  struct Scope {
    const tfl::Subgraph& graph;
    std::unordered_map<int64_t, Value> values;
    std::unordered_map<int64_t, std::string> handles;  ///< The variable of each resource tensor.
  };

  std::string_view dataOf(const tfl::Tensor& tensor) const {
    require(tensor.external_buffer() == 0,
            "its data is in another file; convert the model as one file");
    if (tensor.buffer() == 0) return {};
    const tfl::Buffer& buffer = entry(model_.buffers(), tensor.buffer(), "buffer");
    if (buffer.offset() > 1) {
      require(buffer.offset() <= file_.size() && buffer.size() <= file_.size() - buffer.offset(),
              "the file is cut short; convert or download it again");
      return file_.substr(buffer.offset(), buffer.size());
    }
    if (buffer.data() == nullptr) return {};
    return {reinterpret_cast<const char*>(buffer.data()->data()), buffer.data()->size()};
  }

  Value storedValue(const tfl::Tensor& tensor, const std::string& name,
                    const TfliteOperand& operand) {
    const Shape shape = listOf(tensor.shape());
    checkShape(shape);
    if (tensor.is_variable()) {
      const Value zeros =
          builder_.scalar(operand.dtype, operand.quantization ? operand.quantization.zero() : 0)
              .broadcast(shape);
      forgetsState = !keepsVariables_;
      return keepsVariables_ ? variables.read(keyOf(tensor), name, zeros) : zeros;
    }
    Value& value = constants_[&tensor];
    const std::string_view data = dataOf(tensor);
    require(!data.empty() || elementCount(shape) == 0,
            "it is read before it is written; the graph is cyclic or damaged");
    if (!value) value = builder_.constant(readTfliteTensor(tensor, data));
    return value;
  }

  TfliteOperand operand(const Scope& scope, int64_t index, bool isRead) {
    const tfl::Tensor& tensor = entry(scope.graph.tensors(), index, "tensor");
    return withContext("tensor " + quote(nameOf(scope.graph, index)), [&] {
      TfliteOperand result{{}, tfliteDType(tensor.type()), quantizationOf(tensor)};
      if (!isRead) return result;
      const auto found = scope.values.find(index);
      result.value = found != scope.values.end()
                         ? found->second
                         : storedValue(tensor, nameOf(scope.graph, index), result);
      require(result.value.dtype() == result.dtype, "it is given {}",
              info(result.value.dtype()).name);
      return result;
    });
  }

  /// Variable tensors may have equal names, or none.
  std::string keyOf(const tfl::Tensor& tensor) const {
    return fmt::format("tensor at {}", reinterpret_cast<const char*>(&tensor) - file_.data());
  }

  void convertResource(Scope& scope, const tfl::Operator& op, const std::string& type) {
    std::map<int, Value> updates;
    const TfliteNode node{builder_, op, {}, {}, {}, updates};
    if (type == "CALL_ONCE")
      return variables.initialize([&] { call(node.options<tfl::CallOnce>().subgraph(), {}); });
    const Shape inputs = listOf(op.inputs());
    const Shape outputs = listOf(op.outputs());
    const bool assigns = type == "ASSIGN_VARIABLE";
    require(count(outputs) == (assigns ? 0 : 1) && count(inputs) == (assigns                ? 2
                                                                     : type == "VAR_HANDLE" ? 0
                                                                                            : 1),
            "it has the wrong number of inputs or outputs; convert the model again");
    if (type == "VAR_HANDLE") {
      const auto& options = node.options<tfl::VarHandle>();
      scope.handles[outputs[0]] = flatbuffers::GetString(options.container()) + "/" +
                                  flatbuffers::GetString(options.name());
      return;
    }
    require(scope.handles.contains(inputs[0]),
            "its variable comes from no VAR_HANDLE of this subgraph");
    const std::string& name = scope.handles.at(inputs[0]);
    if (assigns) return variables.assign(name, operand(scope, inputs[1], true).value);
    const Shape shape = listOf(entry(scope.graph.tensors(), outputs[0], "tensor").shape());
    const Value zeros =
        builder_.scalar(operand(scope, outputs[0], false).dtype, 0).broadcast(shape);
    scope.values[outputs[0]] =
        variables.read(name, name.substr(name.starts_with('/') ? 1 : 0), zeros);
  }

  void convert(Scope& scope, const tfl::Operator& op) {
    if (const std::string type = typeOf(model_, op); contains(kResourceOperators, type))
      return convertResource(scope, op, type);
    std::map<int, Value> updates;
    TfliteNode node{builder_,
                    op,
                    {},
                    {},
                    [this](int subgraph, const Values& inputs) {
                      return call(subgraph, inputs); },
                    updates};
    for (const int64_t index : listOf(op.inputs()))
      node.inputs.push_back(index == -1 ? TfliteOperand() : operand(scope, index, true));
    const Shape outputs = listOf(op.outputs());
    require(!outputs.empty(), "it has no output");
    for (const int64_t index : outputs) node.outputs.push_back(operand(scope, index, false));
    for (const int64_t index : listOf(op.intermediates()))
      node.intermediates.push_back(operand(scope, index, false).quantization);
    builder_.label = labelOf(scope.graph, op);
    const TfliteConverter& converter = *findTfliteConverter(typeOf(model_, op));
    const bool isQuantized =
        node.output().quantization || (node.has(0) && node.input(0).quantization);
    require(!isQuantized || converter.quantized,
            "its quantized form is not supported; keep it in float when converting");
    const Values results = (isQuantized ? converter.quantized : converter.plain)(node).values;
    require(results.size() == outputs.size(), "it has {} outputs, not {}", results.size(),
            outputs.size());
    for (int i = 0; i < count(results); ++i) {
      require(results[i].dtype() == node.outputs[i].dtype, "a result of {} is not supported",
              info(node.outputs[i].dtype).name);
      scope.values[outputs[i]] = results[i];
    }
    for (const auto& [position, value] : updates) {
      const tfl::Tensor& tensor =
          entry(scope.graph.tensors(), op.inputs()->Get(position), "tensor");
      if (keepsVariables_ && tensor.is_variable()) variables.assign(keyOf(tensor), value);
    }
  }

  std::string_view file_;
  const tfl::Model& model_;
  Builder& builder_;
  bool keepsVariables_;
  std::unordered_map<const tfl::Tensor*, Value> constants_;
  int depth_ = 0;
  int64_t steps_ = 0;
};

class TfliteFile : public ModelFile {
 public:
  explicit TfliteFile(std::string bytes) : bytes_(std::move(bytes)) {
    constexpr int kDeepest = 16;
    flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes_.data()),
                                   std::min<size_t>(bytes_.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1),
                                   kDeepest, 4 * kMostNodes);
    require(tfl::VerifyModelBuffer(verifier),
            "this TFLite file is cut short or damaged; convert or download it again");
    model_ = tfl::GetModel(bytes_.data());
    require(model_->version() == 3,
            "TFLite schema version {} is not supported; convert the model again",
            model_->version());
    main_ = &entry(model_->subgraphs(), 0, "subgraph");
  }

  ModelSummary summary() const override {
    ModelSummary summary{"TFLite"};
    for (const int64_t input : listOf(main_->inputs()))
      summary.inputs.push_back(describe(*main_, input));
    for (const int64_t output : listOf(main_->outputs()))
      summary.outputs.push_back(describe(*main_, output));
    for (const tfl::Subgraph* graph : *model_->subgraphs()) {
      for (int i = 0; i < sizeOf(graph->operators()); ++i) {
        const tfl::Operator& op = *graph->operators()->Get(i);
        const std::string type = typeOf(*model_, op);
        summary.addUse(type,
                       findTfliteConverter(type) != nullptr || contains(kResourceOperators, type),
                       labelOf(*graph, op));
      }
    }
    return summary;
  }

  Model import(const ImportOptions& options) && override {
    summary().requireSupported();
    GivenDimensions dimensions(options.dimensions);
    Model model;
    Builder builder(model.graph);
    Walker walker(bytes_, *model_, builder, options.keepsVariables);
    Result<Values> converted =
        attempt([&] { return walker.call(0, addInputs(builder, options.shapes, dimensions)); });
    if (!converted) throw withLegend(Error(converted.reason()), dimensions.varying());
    const Values& outputs = *converted;
    require(!outputs.empty(), "the model has no outputs; convert it again");
    for (int i = 0; i < count(outputs); ++i)
      model.graph.addOutput(nameOf(*main_, main_->outputs()->Get(i)), outputs[i].id());
    model.states = walker.variables.finish();
    model.ranges = {dimensions.varying(), builder.requirements};
    if (walker.forgetsState)
      model.warnings.emplace_back(
          "TFLite keeps recurrent state between runs; here every run starts from zero, unless you "
          "add --keep-variables");
    model.graph = removeDeadNodes(model.graph);
    return model;
  }

 private:
  /// The file has a shape for every input. As in TFLite, any extent of it may be given another
  /// size.
  Values addInputs(Builder& builder, const InputShapes& shapes, GivenDimensions& dimensions) const {
    std::vector<std::string> names;
    Values inputs;
    for (const int64_t index : listOf(main_->inputs())) {
      const tfl::Tensor& tensor = entry(main_->tensors(), index, "tensor");
      std::string name = nameOf(*main_, index);
      if (contains(names, name)) name += fmt::format("_{}", index);
      const Shape stored = listOf(tensor.shape());
      Dims shape = shapes.contains(name) ? shapes.at(name) : stored;
      require(shape.size() == stored.size(), "--input-shapes: {} has {} dimensions, not {}",
              quote(name), stored.size(), shape.size());
      for (int axis = 0; axis < count(shape); ++axis)
        shape[axis] = dimensions.find(name, axis).value_or(shape[axis]);
      inputs.push_back(withContext("input " + quote(name), [&] {
        require(tensor.type() != tfl::TensorType::INT4, "only weights may be int4");
        return builder[builder.graph.addInput(name,
                                              TensorType::of(tfliteDType(tensor.type()), shape))];
      }));
      names.push_back(name);
    }
    requireKnownInputs(shapes, names);
    dimensions.requireAllUsed();
    return inputs;
  }

  std::string bytes_;
  const tfl::Model* model_ = nullptr;
  const tfl::Subgraph* main_ = nullptr;
};

}  // namespace

std::unique_ptr<ModelFile> parseTflite(std::string bytes) {
  return std::make_unique<TfliteFile>(std::move(bytes));
}

}  // namespace hone
