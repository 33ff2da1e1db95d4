#pragma once

#include <onnx/onnx_pb.h>

#include <unordered_set>

#include "compiler/frontend/onnx/node.h"
#include "compiler/frontend/onnx/tensors.h"

namespace hone {

/// The operator's name in the registry, or the key of the model's function that it calls.
std::string typeOf(const onnx::NodeProto& node);
std::string labelOf(const onnx::NodeProto& node);

/// Adds the names that a node reads, in its subgraphs too.
void collectReads(const onnx::NodeProto& node, std::vector<const std::string*>& names);

using OnnxFunctions = std::map<std::string, const onnx::FunctionProto*>;
OnnxFunctions functionsOf(const onnx::ModelProto& model);

using OnnxOpsets = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;
std::optional<int64_t> defaultOpset(const OnnxOpsets& opsets);

/// Converts the nodes of a model, entering its subgraphs and expanding its functions.
class OnnxWalker {
 public:
  /// The names that a graph or a function sees.
  struct Scope {
    Value find(const std::string& name) const;

    const Scope* parent = nullptr;
    int64_t opset = 0;
    const OnnxAttributes* arguments = nullptr;  ///< Of the function's call.
    std::unordered_map<std::string, Value> values;
  };

  /// `onUnsupported` is called at an operator that has no converter, and must throw.
  OnnxWalker(Builder& builder, OnnxTensorReader& tensors, OnnxFunctions functions,
             std::function<void()> onUnsupported)
      : builder_(builder),
        tensors_(tensors),
        functions_(std::move(functions)),
        onUnsupported_(std::move(onUnsupported)) {}

  /// Widens a float16 value, and remembers that it is one.
  void define(Scope& scope, const std::string& name, Value value);
  /// `values` receives its elements, unless it has them already.
  void addInitializer(Scope& scope, const onnx::TensorProto& tensor, Tensor& values);
  void convertNodes(Scope& scope, const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes);

  bool isHalf(const Value& value) const { return halves_.contains(value.id()); }
  /// Whether the model has it as bfloat16 or float8.
  bool isWidened(const Value& value) const { return widened_.contains(value.id()); }

  /// The extent that the user gave a batch which the model fixes at 1.
  std::optional<Dim> newBatch;
  CustomOperators customOperators;  ///< These come before the converters.

 private:
  OnnxAttribute readAttribute(const Scope& scope, const onnx::AttributeProto& proto);
  OnnxAttributes readAttributes(const Scope& scope, const onnx::NodeProto& proto);
  Values callGraph(const Scope& outer, const onnx::GraphProto& graph, const Values& inputs);
  Values callFunction(const Scope& caller, const onnx::FunctionProto& function,
                      const Values& inputs, OnnxAttributes arguments);
  Values callConverter(const Scope& scope, const onnx::NodeProto& proto, Values inputs);
  void checkOperands(const std::string& type, OnnxNode& node) const;
  void followWidened(const onnx::NodeProto& proto, const OnnxNode& node, Values& results);
  void requireBatchKept(const std::string& type, const OnnxNode& node, const Value& result) const;
  void convert(Scope& scope, const onnx::NodeProto& proto);

  Builder& builder_;
  OnnxTensorReader& tensors_;
  OnnxFunctions functions_;
  std::function<void()> onUnsupported_;
  std::unordered_set<NodeId> halves_;
  std::unordered_set<NodeId> nibbles_;
  std::unordered_set<NodeId> widened_;
  int depth_ = 0;
  int steps_ = 0;
};

}  // namespace hone
