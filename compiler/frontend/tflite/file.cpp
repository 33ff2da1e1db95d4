// A TFLite file as a whole: its verification, its summary, its inputs and its outputs.

#include "compiler/frontend/choices.h"
#include "compiler/frontend/tflite/complex.h"
#include "compiler/frontend/tflite/tensors.h"
#include "compiler/frontend/tflite/walker.h"
#include "compiler/support/result.h"

namespace hone {
namespace {

ModelSummary::Port describe(const tfl::Subgraph& graph, int64_t index) {
  const tfl::Tensor& tensor = entry(graph.tensors(), index, "tensor");
  const std::string dtype = lowerCase(tfl::EnumNameTensorType(tensor.type()));
  Shape shape = listOf(tensor.shape());
  std::string type = dtype + print(shape);
  if (const Shape signature = listOf(tensor.signature()); contains(signature, -1)) {
    type += ", resizable as " + print(signature);
    shape = signature;
  }
  std::vector<ModelSummary::Axis> axes;
  for (const int64_t extent : shape) axes.push_back({extent});
  const tfl::Quantization* quantization = tensor.quantization();
  if (quantization != nullptr && sizeOf(quantization->scales()) == 1)
    type += fmt::format(", scale {}, zero point {}", quantization->scales()->Get(0),
                        join(listOf(quantization->zero_points()), ","));
  return {nameOf(graph, index), type, dtype, axes};
}

void countOperators(const tfl::Model& model, const TflitePart& part, ModelSummary& summary) {
  for (const tfl::Operator* op : part.operators) {
    const std::string type = typeOf(model, *op);
    summary.addUse(type, findTfliteConverter(type) != nullptr || contains(kResourceOperators, type),
                   labelOf(*part.graph, *op));
  }
}

/// The file has a shape for every input. As in TFLite, any extent of it may be given another size.
Value addInput(Builder& builder, const tfl::Tensor& tensor, const std::string& name,
               const ImportOptions& options, GivenDimensions& dimensions) {
  const Shape stored = listOf(tensor.shape());
  const Shape given = options.shapes.contains(name) ? options.shapes.at(name) : stored;
  require(given.size() == stored.size(), "--input-shapes: {} has {} dimensions, not {}",
          quote(name), stored.size(), given.size());
  const DType dtype = withContext("input " + quote(name), [&] {
    require(tensor.type() != tfl::TensorType::INT4, "only weights may be int4");
    require(tensor.type() != tfl::TensorType::COMPLEX64,
            "it is complex; convert the model with its real and imaginary parts");
    return tfliteDType(tensor.type());
  });
  if (options.inputValues.contains(name)) {
    return withContext("input " + quote(name), [&] {
      return constantInput(builder, options.inputValues.at(name), dtype, given);
    });
  }
  Dims shape = given;
  for (int axis = 0; axis < count(shape); ++axis)
    shape[axis] = dimensions.find(name, axis).value_or(shape[axis]);
  return withContext("input " + quote(name), [&] {
    return builder[builder.graph.addInput(name, TensorType::of(dtype, shape))];
  });
}

Values addInputs(Builder& builder, const TflitePart& part, const ImportOptions& options,
                 GivenDimensions& dimensions) {
  std::vector<std::string> names;
  Values inputs;
  for (const auto& [name, tensor] : part.inputs) {
    inputs.push_back(addInput(builder, entry(part.graph->tensors(), tensor, "tensor"), name,
                              options, dimensions));
    names.push_back(name);
  }
  requireKnownInputs(options.shapes, names);
  requireKnownValues(options, names);
  dimensions.requireAllUsed();
  return inputs;
}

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
    require(model_->version() == 3, ErrorKind::Unsupported,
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
    for (const tfl::Subgraph* graph : *model_->subgraphs())
      countOperators(*model_, TflitePart(*graph), summary);
    if (const std::vector<std::string> keys = signaturesOf(*model_); keys.size() > 1)
      summary.format += ", with the signatures " + printable(join(keys, ", "));
    return summary;
  }

  Model import(const ImportOptions& options) && override {
    Graph graph;
    Builder builder(graph);
    const TflitePart part = choosePart(*model_, options, builder.warnings);
    ModelSummary used;
    for (const TflitePart& one : partsBehind(*model_, part)) countOperators(*model_, one, used);
    used.requireSupported();
    GivenDimensions dimensions(options.dimensions);
    startTranslation(builder, dimensions.varying(), options);
    TfliteWalker walker(bytes_, *model_, builder, options.keepsVariables);
    Result<Values> converted = attempt(
        [&] { return walker.convert(part, addInputs(builder, part, options, dimensions)); });
    if (!converted) throw withLegend(converted.error(), builder.ranges.dimensions);
    const Values& outputs = *converted;
    require(!outputs.empty(), "the model has no outputs; convert it again");
    for (int i = 0; i < count(outputs); ++i) {
      const auto& [name, tensor] = part.outputs[i];
      const bool isComplex =
          entry(part.graph->tensors(), tensor, "tensor").type() == tfl::TensorType::COMPLEX64;
      graph.addOutput(name, (isComplex ? asPairs(outputs[i]) : outputs[i]).id());
    }
    Model model = finishTranslation(builder, walker.variables.finish());
    model.namesOutputs = true;
    return model;
  }

 private:
  std::string bytes_;
  const tfl::Model* model_ = nullptr;
  const tfl::Subgraph* main_ = nullptr;
};

}  // namespace

std::unique_ptr<ModelFile> parseTflite(std::string bytes) {
  return std::make_unique<TfliteFile>(std::move(bytes));
}

}  // namespace hone
