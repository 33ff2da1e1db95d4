#include "compiler/frontend/onnx/node.h"

#include "compiler/frontend/compose/extents.h"
#include "compiler/frontend/registry.h"

namespace hone {
namespace {

const ConverterRegistry<OnnxConverters>& registry() {
  static const ConverterRegistry<OnnxConverters> kRegistry{{
      {"Elementwise", onnxElementwiseConverters()},
      {"Activations", onnxActivationConverters()},
      {"Reductions", onnxReductionConverters()},
      {"Normalization", onnxNormalizationConverters()},
      {"Constants", onnxConstantConverters()},
      {"Shapes", onnxShapeConverters()},
      {"Indexing", onnxIndexingConverters()},
      {"Convolution and pooling", onnxWindowConverters()},
      {"Resampling", onnxResamplingConverters()},
      {"Products", onnxProductConverters()},
      {"Attention", onnxAttentionConverters()},
      {"Recurrent", onnxRecurrentConverters()},
      {"Control flow", onnxControlConverters()},
      {"Sequences and optionals", onnxCollectionConverters()},
      {"Random numbers", onnxRandomConverters()},
      {"Signals", onnxSignalConverters()},
      {"Detection", onnxDetectionConverters()},
      {"Quantized", onnxQuantizedConverters()},
      {"Quantized in blocks", onnxBlockQuantizedConverters()},
      {"Mixtures of experts", onnxExpertConverters()},
      {"Fused by ONNX Runtime", onnxFusedConverters()},
      {"Attention of ONNX Runtime", onnxFusedAttentionConverters()},
  }};
  return kRegistry;
}

}  // namespace

std::string onnxTypeName(int64_t number) {
  if (const DTypeInfo* type = findDType(number)) return std::string(type->name);
  const std::map<int64_t, std::string> names{{8, "string"},        {14, "complex64"},
                                             {15, "complex128"},   {16, "bfloat16"},
                                             {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"},
                                             {19, "float8e5m2"},   {20, "float8e5m2fnuz"},
                                             {21, "uint4"},        {22, "int4"}};
  return names.contains(number) ? names.at(number) : fmt::format("type {}", number);
}

DType onnxDType(int64_t number) {
  const DTypeInfo* type = findDType(number);
  require(type != nullptr, ErrorKind::Unsupported,
          "elements of {} are not supported; export the model in float32 or int8",
          onnxTypeName(number));
  return type->dtype;
}

bool OnnxNode::has(int position) const {
  lastInputAsked_ = std::max(lastInputAsked_, position);
  return position < count(inputs) && inputs[position];
}

Value OnnxNode::operator[](int position) const {
  require(has(position), "input {} is missing", position);
  return inputs[position];
}

Values OnnxNode::all() const {
  Values values;
  for (int position = 0; position < count(inputs); ++position) values.push_back((*this)[position]);
  return values;
}

Tensor OnnxNode::constant(int position) const {
  const Value value = (*this)[position];
  require(value.elements() <= kMostNodes, "input {} lists more than the limit of {} values",
          position, kMostNodes);
  if (const Dims* found = builder.formulas.find(value.id()))
    fail("input {} is {}, but must be fixed; give its dimensions one value", position,
         print(*found));
  require(value.isKnown(),
          "input {} decides a shape, but depends on the model's inputs; make it a constant, as "
          "--input-value does",
          position);
  return value.tensor();
}

Shape OnnxNode::constantIntegers(int position) const {
  require(!isFloat((*this)[position].dtype()), "input {} must hold integers", position);
  return constant(position).integers();
}

int64_t OnnxNode::constantInteger(int position) const {
  const Shape values = constantIntegers(position);
  require(values.size() == 1, "input {} must be one number", position);
  return values[0];
}

Dims OnnxNode::formulas(int position, std::optional<int64_t> most) const {
  require(!isFloat((*this)[position].dtype()), "input {} must hold integers", position);
  return extentsOf((*this)[position], most);
}

std::optional<Dims> OnnxNode::formulaOperand(const std::string& name, int position, int64_t since,
                                             std::optional<int64_t> most) {
  if (opset < since) return attribute<Shape>(name);
  return has(position) ? std::optional(formulas(position, most)) : std::nullopt;
}

std::optional<Shape> OnnxNode::listOperand(const std::string& name, int position, int64_t since) {
  if (opset < since) return attribute<Shape>(name);
  return has(position) ? std::optional(constantIntegers(position)) : std::nullopt;
}

bool OnnxNode::flag(const std::string& name, bool fallback) {
  const int64_t value = integer(name, fallback ? 1 : 0);
  require(value == 0 || value == 1, "{} is {}, but must be 0 or 1", name, value);
  return value == 1;
}

std::string OnnxNode::choice(const std::string& name, const std::vector<std::string>& options) {
  std::string value = attribute<std::string>(name).value_or(options[0]);
  require(contains(options, value), ErrorKind::Unsupported, "{}={} is not supported; use one of {}",
          name, quote(value), join(options, ", "));
  return value;
}

void OnnxNode::requireAllRead() const {
  for (const auto& [name, value] : attributes_)
    require(read_.contains(name), ErrorKind::Unsupported, "attribute {} is not supported",
            quote(name));
  for (int position = lastInputAsked_ + 1; position < count(inputs); ++position)
    require(!inputs[position], "it takes no input {} at opset {}; export the model again", position,
            opset);
}

Value OnnxNode::convertAs(std::string_view type, Values others) {
  return convertAllAs(type, std::move(others)).at(0);
}

Values OnnxNode::convertAllAs(std::string_view type, Values others) {
  std::swap(inputs, others);
  const OnnxResults results = (*findOnnxConverter(type))(*this);
  std::swap(inputs, others);
  return results.values;
}

void OnnxNode::failOnAttribute(const std::string& name) {
  fail("attribute {} is missing or has the wrong type", quote(name));
}

const OnnxConverter* findOnnxConverter(std::string_view type) { return registry().find(type); }

std::vector<OperatorFamily> onnxOperators() {
  return registry().list([](const OnnxConverter&) { return ""; });
}

}  // namespace hone
