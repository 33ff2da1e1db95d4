#pragma once

#include <schema_generated.h>

#include "compiler/ops/value.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {

/// A list of the file, which may be absent.
template <class T>
Shape listOf(const flatbuffers::Vector<T>* list) {
  Shape values(list == nullptr ? 0 : list->size());
  for (size_t i = 0; i < values.size(); ++i) {
    T value{};  // Copied, since the verifier does not check the alignment of elements.
    std::memcpy(&value, list->Data() + i * sizeof value, sizeof value);
    values[i] = value;
  }
  return values;
}

/// Fails if the options have a field after the first `known`.
void requireKnownOptions(const tfl::Operator& op, size_t known);

/// Absent options all have their default values.
template <class Options>
const Options& optionsOf(const tfl::Operator& op) {
  // A table without fields, after its field list.
  alignas(4) static constexpr std::array<uint8_t, 8> kEmpty{4, 0, 4, 0, 4, 0, 0, 0};
  const bool present =
      op.options_type() == tfl::OptionsTraits<Options>::enum_value && op.options() != nullptr;
  if (present) requireKnownOptions(op, Options::MiniReflectTypeTable()->num_elems);
  return *static_cast<const Options*>(present ? op.options() : &kEmpty[4]);
}

/// The subgraph that a STABLEHLO_COMPOSITE calls.
int decompositionOf(const tfl::Operator& op);

/// What a tensor's integers stand for: `scale * (q - zero)`, once or for each position on `axis`.
struct Quantization {
  explicit operator bool() const { return !scales.empty(); }
  /// These fail unless there is exactly one.
  float scale() const;
  double zero() const;

  std::vector<float> scales;
  Shape zeros;
  int64_t axis = 0;
  bool hasZeroScale = false;  ///< That stands for no quantization, except in weights.
};

struct TfliteOperand {
  /// Its floats, whether it is stored so or quantized.
  Value real() const;
  Value value;
  DType dtype = DType::Float32;
  Quantization quantization;
  Shape declaredShape;     ///< As the file has it, which only some custom operators rely on.
  bool isComplex = false;  ///< Each int64 then holds two float32, so that it moves as one element.
};

/// One TFLite operator as its converter sees it. Its outputs have no values yet.
struct TfliteNode {
  bool has(int position) const { return position < count(inputs) && inputs[position].value; }
  const TfliteOperand& input(int position) const;
  Value operator[](int position) const { return input(position).value; }
  const TfliteOperand& output() const { return outputs.front(); }

  /// Weights for float data, as floats. Old converters wrote their signed bytes as uint8.
  Value weights(int position) const;
  /// The values of an input that decides a shape, and so must not depend on the model's inputs.
  Shape integers(int position) const;
  int64_t integer(int position) const;
  /// A list of extents, which may vary. One that depends on data is at most `most`.
  Dims formulas(int position, std::optional<int64_t> most = {}) const;
  /// Says what a variable tensor among the inputs holds after this operator.
  void update(int position, const Value& value) const {
    updates[position] = value.reshape((*this)[position].dims());
  }

  template <class Options>
  const Options& options() const {
    return optionsOf<Options>(op);
  }
  /// The bytes that a custom operator has for its options.
  std::string_view customOptions() const;

  Builder& builder;
  const tfl::Operator& op;
  std::vector<TfliteOperand> inputs;
  std::vector<TfliteOperand> outputs;
  std::function<Values(int subgraph, const Values& inputs)> call;
  std::map<int, Value>& updates;
  std::vector<Quantization> intermediates;
};

struct TfliteResults {
  TfliteResults(const Value& one) : values{one} {}
  TfliteResults(Values all) : values(std::move(all)) {}

  Values values;
};

using TfliteConversion = std::function<TfliteResults(const TfliteNode&)>;

inline TfliteConversion unary(std::string_view op) {
  return [=](const TfliteNode& node) { return node[0].op(op); };
}

struct TfliteConverter {
  TfliteConversion plain;
  /// For an operator whose first input or result is quantized. Without one, that is refused.
  TfliteConversion quantized;
};

/// For an operator that treats quantized bytes like any other elements, or tells them apart itself.
inline TfliteConverter forAnyType(const TfliteConversion& conversion) {
  return {conversion, conversion};
}

using TfliteConverters = std::map<std::string_view, TfliteConverter>;

TfliteConverters tfliteElementwiseConverters();
TfliteConverters tfliteActivationConverters();
TfliteConverters tfliteLayerConverters();
TfliteConverters tfliteReductionConverters();
TfliteConverters tfliteShapeConverters();
TfliteConverters tfliteResizeConverters();
TfliteConverters tfliteSequenceConverters();
TfliteConverters tfliteScatterConverters();
TfliteConverters tfliteSignalConverters();
TfliteConverters tfliteDetectionConverters();
TfliteConverters tfliteMediaPipeConverters();

/// Null if the operator is not supported.
const TfliteConverter* findTfliteConverter(std::string_view name);

/// A fused activation, on floats or plain integers.
Value activate(const Value& x, tfl::Activation activation);

}  // namespace hone
