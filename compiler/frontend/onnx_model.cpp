// Reads ONNX's protobuf and walks its nodes. The converters never see protobuf.
#include <onnx/onnx_pb.h>

#include <unordered_map>

#include "compiler/frontend/onnx_node.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr int64_t kOldestOpset = 7;

bool isDefaultDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

Tensor readTensor(const onnx::TensorProto& proto) {
  TensorType type{onnxDType(proto.data_type()), {proto.dims().begin(), proto.dims().end()}};
  checkShape(type.shape);
  require(proto.data_location() != onnx::TensorProto::EXTERNAL,
          "its data is in an external file, which is not supported; save the model as one file");
  if (proto.has_raw_data()) return {type, proto.raw_data()};
  const auto listed = [&]<class T>(const auto& values, T) {
    require(values.size() == type.elements(), "{} needs {} values, but {} are stored", print(type),
            type.elements(), values.size());
    return std::vector<T>(values.begin(), values.end());
  };
  switch (type.dtype) {
    case DType::Float32:
      return Tensor::ofFloats(type.shape, listed(proto.float_data(), float{}));
    case DType::Int64:
      return Tensor::ofIntegers(type, listed(proto.int64_data(), int64_t{}));
    case DType::UInt32:
      return Tensor::ofIntegers(type, listed(proto.uint64_data(), int64_t{}));
    default:
      return Tensor::ofIntegers(type, listed(proto.int32_data(), int64_t{}));
  }
}

OnnxAttribute readAttribute(const onnx::AttributeProto& proto) {
  switch (proto.type()) {
    case onnx::AttributeProto::INT:
      return proto.i();
    case onnx::AttributeProto::FLOAT:
      return proto.f();
    case onnx::AttributeProto::STRING:
      return proto.s();
    case onnx::AttributeProto::INTS:
      return Shape(proto.ints().begin(), proto.ints().end());
    case onnx::AttributeProto::FLOATS:
      return std::vector(proto.floats().begin(), proto.floats().end());
    case onnx::AttributeProto::TENSOR:
      return readTensor(proto.t());
    default:
      return {};
  }
}

std::string labelOf(const onnx::NodeProto& node) {
  return quote(node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name());
}

void requireSupportedOperators(const onnx::GraphProto& graph) {
  std::map<std::string, std::vector<std::string>> unsupported;
  for (const onnx::NodeProto& node : graph.node()) {
    if (!isDefaultDomain(node.domain())) {
      unsupported[node.domain() + "." + node.op_type()].push_back(labelOf(node));
    } else if (findOnnxConverter(node.op_type()) == nullptr) {
      unsupported[node.op_type()].push_back(labelOf(node));
    }
  }
  std::vector<std::string> entries;
  for (const auto& [type, labels] : unsupported) {
    entries.push_back(
        fmt::format("{} x{} (first at node {})", quote(type), labels.size(), labels[0]));
  }
  require(entries.empty(), "unsupported operators: {}; export the model without them",
          join(entries, ", "));
}

int64_t defaultOpset(const onnx::ModelProto& model) {
  for (const auto& opset : model.opset_import()) {
    if (!isDefaultDomain(opset.domain())) continue;
    require(opset.version() >= kOldestOpset,
            "opset {} is too old; raise it to {} or later with onnx.version_converter",
            opset.version(), kOldestOpset);
    return opset.version();
  }
  fail("the model names no opset; the file is cut short or damaged, so export it again");
}

/// Gives every input a static shape, from the model, from the flag, or from a shared symbol.
class InputBinder {
 public:
  InputBinder(const std::vector<const onnx::ValueInfoProto*>& inputs, const InputShapes& given)
      : given_(given) {
    std::vector<std::string> names;
    for (const onnx::ValueInfoProto* input : inputs) {
      names.push_back(input->name());
      if (given.contains(input->name())) learnSymbols(*input, given.at(input->name()));
    }
    for (const auto& [name, shape] : given) {
      require(contains(names, name), "--input-shapes: the model has no input {}; {}", quote(name),
              suggestNearest(name, names));
    }
  }

  Shape bind(const onnx::ValueInfoProto& input) {
    const auto& type = input.type().tensor_type();
    const size_t unboundBefore = unbound_.size();
    Shape shape;
    if (given_.contains(input.name())) {
      shape = given_.at(input.name());
    } else if (!type.has_shape()) {
      unbound_.push_back(fmt::format("the shape of {}", quote(input.name())));
      shape = {1};
    } else {
      for (const auto& dim : type.shape().dim())
        shape.push_back(extentOf(input, dim, count(shape)));
    }
    if (unbound_.size() > unboundBefore || given_.contains(input.name())) {
      suggestion_.push_back(input.name() + ":" + print(shape));
    }
    return shape;
  }

  void requireAllBound() const {
    require(unbound_.empty(), "nothing fixes {}; add, with your sizes: --input-shapes {}",
            join(unbound_, ", "), shellWord(join(suggestion_, " ")));
  }

 private:
  using Dimension = onnx::TensorShapeProto::Dimension;

  static bool isFixed(const Dimension& dim) { return dim.has_dim_value() && dim.dim_value() >= 0; }

  int64_t extentOf(const onnx::ValueInfoProto& input, const Dimension& dim, int axis) {
    if (isFixed(dim)) return dim.dim_value();
    if (symbols_.contains(dim.dim_param())) return symbols_.at(dim.dim_param());
    unbound_.push_back(
        fmt::format("dimension {} of {}",
                    dim.dim_param().empty() ? std::to_string(axis) : quote(dim.dim_param()),
                    quote(input.name())));
    return 1;
  }

  void learnSymbols(const onnx::ValueInfoProto& input, const Shape& shape) {
    if (!input.type().tensor_type().has_shape()) return;
    const auto& dims = input.type().tensor_type().shape().dim();
    require(dims.size() == count(shape), "--input-shapes: {} has {} dimensions, not {}",
            quote(input.name()), dims.size(), shape.size());
    for (int axis = 0; axis < dims.size(); ++axis) {
      require(!isFixed(dims[axis]) || dims[axis].dim_value() == shape[axis],
              "--input-shapes: the model fixes dimension {} of {} at {}, not {}; export it with a "
              "dynamic axis to change that",
              axis, quote(input.name()), dims[axis].dim_value(), shape[axis]);
      const std::string& symbol = dims[axis].dim_param();
      if (!symbol.empty() && symbol != "?") symbols_.emplace(symbol, shape[axis]);
    }
  }

  const InputShapes& given_;
  std::map<std::string, int64_t> symbols_;
  std::vector<std::string> unbound_;
  std::vector<std::string> suggestion_;
};

class Importer {
 public:
  explicit Importer(int64_t opset) : opset_(opset) {}

  Model run(onnx::GraphProto& proto, const InputShapes& shapes) {
    for (onnx::TensorProto& tensor : *proto.mutable_initializer()) {
      values_[tensor.name()] = withContext("initializer " + quote(tensor.name()),
                                           [&] { return graph_.addConstant(readTensor(tensor)); });
      std::string().swap(*tensor.mutable_raw_data());  // Keeps one copy of the weights, not two.
    }
    addInputs(proto, shapes);
    for (const onnx::NodeProto& node : proto.node()) {
      withContext(fmt::format("node {} ({})", labelOf(node), node.op_type()),
                  [&] { convert(node); });
    }
    require(proto.output_size() > 0, "the model has no outputs; export it again");
    for (const auto& output : proto.output()) graph_.addOutput(output.name(), find(output.name()));
    return {removeDeadNodes(graph_), std::move(warnings_)};
  }

 private:
  static constexpr NodeId kUnsupportedOutput = -2;

  void addInputs(const onnx::GraphProto& proto, const InputShapes& shapes) {
    std::vector<const onnx::ValueInfoProto*> inputs;
    for (const onnx::ValueInfoProto& input : proto.input()) {
      if (!values_.contains(input.name())) inputs.push_back(&input);
    }
    InputBinder binder(inputs, shapes);
    for (const onnx::ValueInfoProto* input : inputs) {
      withContext("input " + quote(input->name()), [&] {
        require(input->type().has_tensor_type(), "only tensors are supported");
        const DType dtype = onnxDType(input->type().tensor_type().elem_type());
        define(input->name(), graph_.addInput(input->name(), {dtype, binder.bind(*input)}));
      });
    }
    binder.requireAllBound();
  }

  void define(const std::string& name, NodeId id) {
    require(name.empty() || values_.emplace(name, id).second, "{} is defined twice", quote(name));
  }

  NodeId find(const std::string& name) const {
    const auto found = values_.find(name);
    require(found != values_.end(),
            "nothing defines {} before it is used; the graph is unsorted, cyclic or damaged",
            quote(name));
    require(found->second != kUnsupportedOutput,
            "{} is a secondary output of its operator, which is not supported", quote(name));
    return found->second;
  }

  void convert(const onnx::NodeProto& proto) {
    std::vector<NodeId> inputs;
    for (const std::string& name : proto.input()) {
      inputs.push_back(name.empty() ? OnnxNode::kAbsent : find(name));
    }
    std::map<std::string, OnnxAttribute> attributes;
    for (const auto& attribute : proto.attribute()) {
      attributes[attribute.name()] = readAttribute(attribute);
    }
    OnnxNode node(graph_, constants_, opset_, std::move(inputs), std::move(attributes));
    NodeId result = findOnnxConverter(proto.op_type())->convert(node);
    node.requireAllAttributesRead();
    if (!node.warning.empty()) {
      warnings_.push_back(fmt::format("node {}: {}", labelOf(proto), node.warning));
    }
    for (const std::string& name : proto.output()) {
      define(name, std::exchange(result, kUnsupportedOutput));
    }
  }

  int64_t opset_;
  Graph graph_;
  ConstantValues constants_{graph_};
  std::unordered_map<std::string, NodeId> values_;
  std::vector<std::string> warnings_;
};

}  // namespace

Model importOnnx(std::string bytes, const InputShapes& shapes) {
  onnx::ModelProto model;
  require(model.ParseFromString(bytes) && model.has_graph(),
          "this is not an ONNX model, or it is cut short; export or download it again");
  std::string().swap(bytes);
  requireSupportedOperators(model.graph());
  return Importer(defaultOpset(model)).run(*model.mutable_graph(), shapes);
}

}  // namespace hone
