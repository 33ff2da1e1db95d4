#include "compiler/frontend/tflite/node.h"

#include "compiler/frontend/compose/extents.h"
#include "compiler/frontend/registry.h"
#include "compiler/frontend/tflite/variables.h"

namespace hone {
namespace {

const ConverterRegistry<TfliteConverters>& registry() {
  static const ConverterRegistry<TfliteConverters> kRegistry{{
      {"Elementwise", tfliteElementwiseConverters()},
      {"Activations", tfliteActivationConverters()},
      {"Layers", tfliteLayerConverters()},
      {"Reductions", tfliteReductionConverters()},
      {"Shapes and indexing", tfliteShapeConverters()},
      {"Resampling", tfliteResizeConverters()},
      {"Sequences and control flow", tfliteSequenceConverters()},
      {"Scattering and finding", tfliteScatterConverters()},
      {"Signals and random numbers", tfliteSignalConverters()},
      {"Detection", tfliteDetectionConverters()},
      {"MediaPipe", tfliteMediaPipeConverters()},
  }};
  return kRegistry;
}

}  // namespace

float Quantization::scale() const {
  require(scales.size() == 1, "an operand has {} scales where one is needed", scales.size());
  return scales[0];
}

double Quantization::zero() const {
  scale();
  return static_cast<double>(zeros[0]);
}

const TfliteOperand& TfliteNode::input(int position) const {
  require(has(position), "input {} is missing", position);
  return inputs[position];
}

std::string_view TfliteNode::customOptions() const {
  const auto* bytes = op.custom_options();
  if (bytes == nullptr) return {};
  return {reinterpret_cast<const char*>(bytes->data()), bytes->size()};
}

void requireKnownOptions(const tfl::Operator& op, size_t known) {
  using flatbuffers::voffset_t;
  const auto* table = static_cast<const flatbuffers::Table*>(op.options());
  // A table's list of fields starts with its own size and the table's.
  constexpr size_t kSizes = 2;
  const size_t entries = flatbuffers::ReadScalar<voffset_t>(table->GetVTable()) / sizeof(voffset_t);
  for (size_t field = known; field + kSizes < entries; ++field) {
    require(!table->CheckField(flatbuffers::FieldIndexToOffset(static_cast<voffset_t>(field))),
            ErrorKind::Unsupported,
            "its option number {} is not supported; convert the model with an older converter",
            field);
  }
}

int decompositionOf(const tfl::Operator& op) {
  const tfl::Composite* options = op.later_options_as_Composite();
  require(options != nullptr, "it names no subgraph; convert the model again");
  return options->subgraph();
}

Value TfliteOperand::real() const {
  if (!quantization) return dtype == DType::Float16 ? value.cast(DType::Float32) : value;
  const auto spread = [&](const Value& list) {
    return list.elements() == 1 ? list.reshape({}) : list.along(quantization.axis, value.rank());
  };
  Builder& builder = value.builder();
  const Value scales =
      builder.constant(Tensor::ofFloats({count(quantization.scales)}, quantization.scales));
  return value.op("dequantize",
                  {spread(scales), spread(builder.integers(quantization.zeros, dtype))});
}

Value TfliteNode::weights(int position) const {
  TfliteOperand operand = input(position);
  if (operand.dtype == DType::UInt8 && operand.quantization) {
    operand.dtype = DType::Int8;
    operand.value = operand.value.cast(DType::Int8);
    std::ranges::fill(operand.quantization.zeros, 0);
  }
  return operand.real();
}

Shape TfliteNode::integers(int position) const {
  const Value value = (*this)[position];
  require(!isFloat(value.dtype()) && value.elements() <= kMostNodes,
          "input {} must be a list of integers", position);
  require(value.isKnown(),
          "input {} decides a shape, but depends on the model's inputs; make it a constant, as "
          "--input-value does",
          position);
  return value.tensor().integers();
}

Dims TfliteNode::formulas(int position, std::optional<int64_t> most) const {
  return extentsOf((*this)[position], most);
}

int64_t TfliteNode::integer(int position) const {
  const Shape values = integers(position);
  require(values.size() == 1, "input {} must be one number", position);
  return values[0];
}

Value activate(const Value& x, tfl::Activation activation) {
  switch (activation) {
    case tfl::Activation::NONE:
      return x;
    case tfl::Activation::RELU:
      return x.op("relu");
    case tfl::Activation::RELU_N1_TO_1:
      return clamp(x, -1, 1);
    case tfl::Activation::RELU6:
      return clamp(x, 0.0, 6);
    default:
      fail(ErrorKind::Unsupported, "fused activation {} is not supported",
           static_cast<int>(activation));
  }
}

const TfliteConverter* findTfliteConverter(std::string_view name) { return registry().find(name); }

std::vector<OperatorFamily> tfliteOperators() {
  std::vector<OperatorFamily> families = registry().list([](const TfliteConverter& converter) {
    return converter.quantized ? "" : " (not quantized)";
  });
  families.push_back({"Variables", {kResourceOperators.begin(), kResourceOperators.end()}});
  return families;
}

}  // namespace hone
