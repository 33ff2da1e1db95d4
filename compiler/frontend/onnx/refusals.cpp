#include "compiler/frontend/choices.h"
#include "compiler/frontend/onnx/parts.h"
#include "compiler/frontend/onnx/walker.h"
#include "compiler/support/result.h"

namespace hone {
namespace {

void requireConverters(const onnx::NodeProto& node) {
  require(findOnnxConverter(typeOf(node)) != nullptr, ErrorKind::Unsupported, "hone has no {}",
          printable(typeOf(node)));
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    require(attribute.type() != onnx::AttributeProto::UNDEFINED, ErrorKind::Unsupported,
            "its attribute {} cannot be read", quote(attribute.name()));
    std::ranges::for_each(attribute.g().node(), requireConverters);
  }
}

/// Imports one node after the other, and starts afresh behind each that fails.
class ImportProbe {
 public:
  ImportProbe(const onnx::ModelProto& model, const std::map<std::string, std::string>& copies)
      : tensors_("", copies), opset_(defaultOpset(model.opset_import()).value_or(0)) {
    const onnx::GraphProto& graph = model.graph();
    for (const onnx::TensorProto& tensor : graph.initializer()) constants_[tensor.name()] = &tensor;
    for (const auto* values : {&graph.input(), &graph.output(), &graph.value_info()}) {
      for (const onnx::ValueInfoProto& value : *values) {
        if (value.type().has_tensor_type()) types_[value.name()] = &value.type().tensor_type();
      }
    }
  }

  std::string refusalOf(const onnx::NodeProto& node) {
    try {
      requireConverters(node);
      requireKnownTypes(node);
    } catch (const Error& error) {
      return error.what();
    }
    if (!run_) run_ = std::make_unique<Run>(tensors_, opset_);
    try {
      convert(node);
      return "";
    } catch (const Error& error) {
      // A guessed extent may not suit the model, and says nothing of a real one.
      const bool isSure = error.kind() == ErrorKind::Unsupported || !run_->hasGuessed;
      run_.reset();
      return isSure ? error.what() : "";
    }
  }

 private:
  struct Run {
    Run(OnnxTensorReader& tensors, int64_t opset)
        : builder(graph),
          walker(builder, tensors, {}, [] { fail(ErrorKind::Unsupported, "it has no converter"); }),
          scope{.opset = opset} {
      constexpr int64_t kMaxExtent = 4096;
      startTranslation(builder, {}, {.maxExtent = kMaxExtent});
    }

    Graph graph;
    Builder builder;
    OnnxWalker walker;
    OnnxWalker::Scope scope;
    bool hasGuessed = false;
  };

  void requireKnownTypes(const onnx::NodeProto& node) const {
    for (const auto* names : {&node.input(), &node.output()}) {
      for (const std::string& name : *names) {
        if (types_.contains(name)) onnxDType(types_.at(name)->elem_type());
      }
    }
  }

  /// Passes over a node that reads a value of unknown rank.
  void convert(const onnx::NodeProto& node) {
    std::vector<const std::string*> reads;
    collectReads(node, reads);
    for (const std::string* name : reads) {
      if (name->empty() || run_->scope.values.contains(*name)) continue;
      if (constants_.contains(*name)) {
        Tensor values;
        run_->walker.addInitializer(run_->scope, *constants_.at(*name), values);
      } else if (types_.contains(*name) && types_.at(*name)->has_shape()) {
        addInput(*name, *types_.at(*name));
      } else {
        return;
      }
    }
    google::protobuf::RepeatedPtrField<onnx::NodeProto> one;
    *one.Add() = node;
    run_->walker.convertNodes(run_->scope, one);
  }

  void addInput(const std::string& name, const onnx::TypeProto::Tensor& type) {
    constexpr int64_t kGuessedExtent = 32;
    Shape shape;
    for (const auto& dim : type.shape().dim()) {
      run_->hasGuessed = run_->hasGuessed || !dim.has_dim_value();
      shape.push_back(dim.has_dim_value() ? dim.dim_value() : shape.empty() ? 1 : kGuessedExtent);
    }
    checkShape(shape);
    const NodeId id = run_->graph.addInput(name, {onnxDType(type.elem_type()), shape});
    run_->walker.define(run_->scope, name, run_->builder[id]);
  }

  OnnxTensorReader tensors_;
  int64_t opset_;
  std::map<std::string, const onnx::TensorProto*> constants_;
  std::map<std::string, const onnx::TypeProto::Tensor*> types_;
  std::unique_ptr<Run> run_;
};

}  // namespace

std::vector<std::string> refusalsOf(const onnx::ModelProto& model,
                                    const std::map<std::string, std::string>& copies) {
  ImportProbe probe(model, copies);
  std::vector<std::string> refusals;
  for (const onnx::NodeProto& node : model.graph().node())
    refusals.push_back(probe.refusalOf(node));
  return refusals;
}

}  // namespace hone
