#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "compiler/frontend/model.h"
#include "compiler/ops/builder.h"

namespace hone {

/// An attribute of a kind that no converter reads, such as a subgraph, is the empty alternative.
using OnnxAttribute =
    std::variant<std::monostate, int64_t, float, std::string, Shape, std::vector<float>, Tensor>;

/// The element type with this ONNX number; fails on one that hone lacks.
DType onnxDType(int64_t number);

/// One ONNX node as its converter sees it, free of protobuf.
class OnnxNode {
 public:
  static constexpr NodeId kAbsent = -1;

  OnnxNode(Graph& graph, ConstantValues& constants, int64_t opset, std::vector<NodeId> inputs,
           std::map<std::string, OnnxAttribute> attributes)
      : graph(graph),
        opset(opset),
        constants_(constants),
        inputs_(std::move(inputs)),
        attributes_(std::move(attributes)) {}

  int inputCount() const { return count(inputs_); }
  bool has(int position) const { return position < inputCount() && inputs_[position] != kAbsent; }
  NodeId input(int position) const;
  Shape shape(int position) const { return graph.shape(input(position)); }
  int rank(int position) const { return graph[input(position)].type.rank(); }
  DType dtype(int position) const { return graph[input(position)].type.dtype; }

  bool isConstant(int position) const { return constants_.isKnown(input(position)); }

  /// The value of an input that decides a shape, and so must not depend on the model's inputs.
  Tensor constant(int position) const;
  Shape constantIntegers(int position) const;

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
  float real(const std::string& name, float fallback) {
    return attribute<float>(name).value_or(fallback);
  }

  /// Marks an attribute that cannot change the result.
  void ignore(const std::string& name) { read_.insert(name); }

  /// Fails if the converter passed over an attribute, since the result might then be wrong.
  void requireAllAttributesRead() const;

  NodeId op(std::string_view name, std::vector<NodeId> inputs, Attrs attrs = {}) {
    return addOp(graph, name, std::move(inputs), std::move(attrs));
  }

  Graph& graph;
  const int64_t opset;
  std::string warning;

 private:
  [[noreturn]] static void failOnAttribute(const std::string& name);

  ConstantValues& constants_;
  std::vector<NodeId> inputs_;
  std::map<std::string, OnnxAttribute> attributes_;
  std::set<std::string> read_;
};

/// An axis in `[0, rank)`, from one that may count from the end.
int64_t normalizeAxis(int64_t axis, int64_t rank);

/// Normalized, sorted and distinct axes.
Shape normalizeAxes(Shape axes, int64_t rank);

struct OnnxConverter {
  std::string_view type;
  NodeId (*convert)(OnnxNode&);
};

std::span<const OnnxConverter> onnxMathConverters();
std::span<const OnnxConverter> onnxShapeConverters();
std::span<const OnnxConverter> onnxLayerConverters();

/// Null if the operator is not supported.
const OnnxConverter* findOnnxConverter(std::string_view type);

}  // namespace hone
