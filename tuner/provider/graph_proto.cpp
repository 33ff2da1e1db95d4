// ONNX Runtime's own converter fails for a whole graph that has one string or one sequence.
#include "tuner/provider/graph_proto.h"

#include <set>

#include "compiler/support/arithmetic.h"

namespace hone::provider {
namespace {

constexpr const char* kDataLocation = "weights";

/// What is no tensor gets no type.
void describe(const Ort::ConstValueInfo& value, onnx::ValueInfoProto& proto) {
  proto.set_name(value.GetName());
  const OrtTypeInfo* known = nullptr;
  if (!Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &known)).IsOK() || known == nullptr)
    return;
  const Ort::ConstTypeInfo type(known);
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) return;
  const Ort::ConstTensorTypeAndShapeInfo tensor = type.GetTensorTypeAndShapeInfo();
  onnx::TypeProto::Tensor& own = *proto.mutable_type()->mutable_tensor_type();
  own.set_elem_type(tensor.GetElementType());
  if (!tensor.HasShape()) return;
  const Shape extents = tensor.GetShape();
  const std::vector<const char*> names = tensor.GetSymbolicDimensions();
  onnx::TensorShapeProto& shape = *own.mutable_shape();
  for (int axis = 0; axis < count(extents); ++axis) {
    onnx::TensorShapeProto::Dimension& dim = *shape.add_dim();
    if (extents[axis] >= 0) {
      dim.set_dim_value(extents[axis]);
    } else if (*names[axis] != '\0') {
      dim.set_dim_param(names[axis]);
    }
  }
}

class GraphWriter {
 public:
  explicit GraphWriter(const UnnamedFile& data) : data_(data) {}

  void write(const Ort::ConstGraph& graph, const std::vector<Ort::ConstValueInfo>& inputs,
             const std::vector<Ort::ConstValueInfo>& outputs, onnx::GraphProto& proto) {
    proto.set_name("graph");
    std::set<std::string> ports;
    for (const Ort::ConstValueInfo& input : inputs) {
      if (!input.IsConstantInitializer()) describe(input, *proto.add_input());
    }
    for (const Ort::ConstValueInfo& output : outputs) describe(output, *proto.add_output());
    for (const auto* values : {&proto.input(), &proto.output()}) {
      for (const onnx::ValueInfoProto& port : *values) ports.insert(port.name());
    }
    for (const Ort::ConstNode& node : graph.GetNodes()) {
      write(node, *proto.add_node());
      for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
        if (output != nullptr && !ports.contains(output.GetName()))
          describe(output, *proto.add_value_info());
      }
    }
    // In the order of their names, so that the cache knows the model again.
    std::map<std::string, Ort::ConstValueInfo> constants;
    for (const Ort::ConstValueInfo& one : graph.GetInitializers()) {
      if (one.IsConstantInitializer()) constants.emplace(one.GetName(), one);
    }
    for (const auto& [name, constant] : constants) {
      Ort::ConstValue value;
      Ort::ThrowOnError(constant.GetInitializer(value));
      onnx::TensorProto& tensor = *proto.add_initializer();
      tensor.set_name(name);
      write(value, tensor);
    }
  }

 private:
  void write(const Ort::ConstValue& value, onnx::TensorProto& proto) {
    // Shapes and axes must be in the graph itself.
    constexpr size_t kLargestInline = 1024;
    constexpr int64_t kAlignment = 64;
    const Ort::TensorTypeAndShapeInfo type = value.GetTensorTypeAndShapeInfo();
    proto.set_data_type(type.GetElementType());
    for (const int64_t extent : type.GetShape()) proto.add_dims(extent);
    if (type.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) return;
    const std::string_view bytes(static_cast<const char*>(value.GetTensorRawData()),
                                 value.GetTensorSizeInBytes());
    if (bytes.size() <= kLargestInline) return proto.set_raw_data(std::string(bytes));
    const int64_t offset = roundUp(static_cast<int64_t>(data_.size()), kAlignment);
    data_.write(offset, bytes);
    proto.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, text] : {std::pair<std::string, std::string>("location", kDataLocation),
                                    {"offset", std::to_string(offset)},
                                    {"length", std::to_string(bytes.size())}}) {
      onnx::StringStringEntryProto& field = *proto.add_external_data();
      field.set_key(key);
      field.set_value(text);
    }
  }

  template <class Element>
  static Element valueOf(const Ort::ConstOpAttr& attribute) {
    Element value{};
    Ort::ThrowOnError(attribute.GetValue(value));
    return value;
  }

  template <class Element>
  static std::vector<Element> valuesOf(const Ort::ConstOpAttr& attribute) {
    std::vector<Element> values;
    Ort::ThrowOnError(attribute.GetValueArray(values));
    return values;
  }

  onnx::AttributeProto::AttributeType write(const Ort::ConstOpAttr& attribute,
                                            onnx::AttributeProto& proto) {
    switch (attribute.GetType()) {
      case ORT_OP_ATTR_INT:
        proto.set_i(valueOf<int64_t>(attribute));
        return onnx::AttributeProto::INT;
      case ORT_OP_ATTR_FLOAT:
        proto.set_f(valueOf<float>(attribute));
        return onnx::AttributeProto::FLOAT;
      case ORT_OP_ATTR_STRING:
        proto.set_s(valueOf<std::string>(attribute));
        return onnx::AttributeProto::STRING;
      case ORT_OP_ATTR_INTS:
        for (const int64_t one : valuesOf<int64_t>(attribute)) proto.add_ints(one);
        return onnx::AttributeProto::INTS;
      case ORT_OP_ATTR_FLOATS:
        for (const float one : valuesOf<float>(attribute)) proto.add_floats(one);
        return onnx::AttributeProto::FLOATS;
      case ORT_OP_ATTR_STRINGS:
        for (const std::string& one : valuesOf<std::string>(attribute)) proto.add_strings(one);
        return onnx::AttributeProto::STRINGS;
      case ORT_OP_ATTR_TENSOR: {
        Ort::Value tensor;
        Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
        write(tensor.GetConst(), *proto.mutable_t());
        return onnx::AttributeProto::TENSOR;
      }
      default:
        return onnx::AttributeProto::UNDEFINED;
    }
  }

  void write(const Ort::ConstNode& node, onnx::NodeProto& proto) {
    proto.set_name(node.GetName());
    proto.set_op_type(node.GetOperatorType());
    proto.set_domain(node.GetDomain());
    for (const Ort::ConstValueInfo& input : node.GetInputs())
      proto.add_input(input != nullptr ? input.GetName() : "");
    for (const Ort::ConstValueInfo& output : node.GetOutputs())
      proto.add_output(output != nullptr ? output.GetName() : "");
    std::map<std::string, onnx::AttributeProto> attributes;
    for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
      onnx::AttributeProto& own = attributes[attribute.GetName()];
      // One that cannot be read stays undefined, and its node stays with ONNX Runtime.
      const Ort::Status ignored(statusOf([&] { own.set_type(write(attribute, own)); }));
    }
    for (const auto& [name, graph] : node.GetSubgraphs()) {
      attributes[name].set_type(onnx::AttributeProto::GRAPH);
      write(graph, graph.GetInputs(), graph.GetOutputs(), *attributes[name].mutable_g());
    }
    for (auto& [name, attribute] : attributes) {
      attribute.set_name(name);
      *proto.add_attribute() = std::move(attribute);
    }
  }

  const UnnamedFile& data_;
};

}  // namespace

GraphModel::GraphModel(const Ort::ConstGraph& graph, const std::vector<Ort::ConstValueInfo>& inputs,
                       const std::vector<Ort::ConstValueInfo>& outputs) {
  // Before this version, each initializer had to be an input too.
  constexpr int64_t kOldestIrVersion = 4;
  proto.set_ir_version(std::max(graph.GetOnnxIRVersion(), kOldestIrVersion));
  std::map<std::string, int64_t> versions;
  for (const auto& [domain, version] : graph.GetOperatorSets()) versions[domain] = version;
  for (const auto& [domain, version] : versions) {
    onnx::OperatorSetIdProto& opset = *proto.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  GraphWriter(*data).write(graph, inputs, outputs, *proto.mutable_graph());
}

std::map<std::string, std::string> GraphModel::dataPaths() const {
  return {{kDataLocation, data->path()}};
}

OpenFiles GraphModel::files() const {
  OpenFiles all = filesHolding(proto.SerializeAsString());
  all[kDataLocation] = data;
  return all;
}

}  // namespace hone::provider
