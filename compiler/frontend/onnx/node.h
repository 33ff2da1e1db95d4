#pragma once

#include <set>
#include <variant>

#include "compiler/frontend/custom_operators.h"
#include "compiler/ops/value.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {

/// Converts a graph that a node holds, with these values as its inputs.
using Subgraph = std::function<Values(const Values&)>;

/// An attribute of a kind that no converter reads is the empty alternative.
using OnnxAttribute = std::variant<std::monostate, int64_t, float, std::string, Shape,
                                   std::vector<float>, std::vector<std::string>, Tensor, Subgraph>;
using OnnxAttributes = std::map<std::string, OnnxAttribute>;

/// The element type with this ONNX number; fails on one that hone lacks.
DType onnxDType(int64_t number);
std::string onnxTypeName(int64_t number);

/// One ONNX node as its converter sees it, free of protobuf.
///
/// A float16 input arrives as float32. The results count as float16 again if `isHalf` stays set,
/// and a result of that type is widened in its turn.
class OnnxNode {
 public:
  OnnxNode(Builder& builder, int64_t opset, Values inputs, OnnxAttributes attributes,
           int outputCount)
      : builder(builder),
        opset(opset),
        inputs(std::move(inputs)),
        outputCount(outputCount),
        attributes_(std::move(attributes)) {}

  bool has(int position) const;
  Value operator[](int position) const;
  Value optional(int position) const { return has(position) ? inputs[position] : Value(); }
  Values all() const;
  /// The type that the model gives the input.
  DType declaredType(int position) const {
    const DType widened = (*this)[position].dtype();  // This also marks the input as read.
    return halfInputs.contains(position) ? DType::Float16 : widened;
  }

  /// The value of an input that decides a shape, and so must not depend on the model's inputs.
  Tensor constant(int position) const;
  Shape constantIntegers(int position) const;
  int64_t constantInteger(int position) const;
  /// A list of extents, which may vary. One that depends on data is at most `most`.
  Dims formulas(int position, std::optional<int64_t> most = {}) const;
  std::optional<Dims> formulaOperand(const std::string& name, int position, int64_t since,
                                     std::optional<int64_t> most = {});
  /// A list that was the attribute `name` before opset `since`, and is an input from then on.
  std::optional<Shape> listOperand(const std::string& name, int position, int64_t since);

  template <class T>
  std::optional<T> attribute(const std::string& name) {
    const auto found = attributes_.find(name);
    if (found == attributes_.end()) return std::nullopt;
    read_.insert(name);
    if (const T* value = std::get_if<T>(&found->second)) return *value;
    failOnAttribute(name);
  }

  template <class T>
  T required(const std::string& name) {
    if (auto value = attribute<T>(name)) return std::move(*value);
    failOnAttribute(name);
  }

  int64_t integer(const std::string& name, int64_t fallback) {
    return attribute<int64_t>(name).value_or(fallback);
  }
  /// Fails on anything but 0 and 1, which runtimes read in different ways.
  bool flag(const std::string& name, bool fallback = false);
  float real(const std::string& name, float fallback) {
    return attribute<float>(name).value_or(fallback);
  }
  /// One of `options`, of which the first is the default.
  std::string choice(const std::string& name, const std::vector<std::string>& options);
  const OnnxAttributes& attributes() const { return attributes_; }
  /// Marks an attribute that cannot change the result.
  void ignore(const std::string& name) { read_.insert(name); }
  /// Fails if the converter passed over an attribute or a trailing input, since the result might
  /// then be wrong.
  void requireAllRead() const;

  /// The first result of operator `type`, with this node's attributes and other inputs.
  Value convertAs(std::string_view type, Values others);
  Values convertAllAs(std::string_view type, Values others);

  Builder& builder;
  int64_t opset;
  Values inputs;
  int outputCount;
  std::set<int> halfInputs;
  std::set<int> nibbleInputs;  ///< Those of int4 and uint4, which arrive as bytes.
  bool isHalf = false;
  std::string warning;

 private:
  [[noreturn]] static void failOnAttribute(const std::string& name);

  OnnxAttributes attributes_;
  std::set<std::string> read_;
  mutable int lastInputAsked_ = -1;
};

struct OnnxResults {
  OnnxResults(const Value& one) : values{one} {}
  OnnxResults(Values all) : values(std::move(all)) {}

  Values values;
};

using OnnxConverter = std::function<OnnxResults(OnnxNode&)>;
/// By operator, with its domain and a dot in front unless that is the default one.
using OnnxConverters = std::map<std::string_view, OnnxConverter>;

Values convertCustom(OnnxNode& node, const CustomOperator& definition);

OnnxConverters onnxElementwiseConverters();
OnnxConverters onnxActivationConverters();
OnnxConverters onnxReductionConverters();
OnnxConverters onnxNormalizationConverters();
OnnxConverters onnxConstantConverters();
OnnxConverters onnxShapeConverters();
OnnxConverters onnxIndexingConverters();
OnnxConverters onnxWindowConverters();
OnnxConverters onnxResamplingConverters();
OnnxConverters onnxProductConverters();
OnnxConverters onnxAttentionConverters();
OnnxConverters onnxRecurrentConverters();
OnnxConverters onnxControlConverters();
OnnxConverters onnxCollectionConverters();
OnnxConverters onnxRandomConverters();
OnnxConverters onnxSignalConverters();
OnnxConverters onnxDetectionConverters();
OnnxConverters onnxQuantizedConverters();
OnnxConverters onnxFusedConverters();
OnnxConverters onnxFusedAttentionConverters();
OnnxConverters onnxBlockQuantizedConverters();
OnnxConverters onnxExpertConverters();

/// Null if the operator is not supported.
const OnnxConverter* findOnnxConverter(std::string_view type);

}  // namespace hone
