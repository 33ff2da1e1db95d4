#include "compiler/frontend/onnx/walker.h"

#include "compiler/frontend/compose/collections.h"
#include "compiler/frontend/nested.h"
#include "compiler/frontend/onnx/fields.h"
#include "compiler/frontend/onnx/narrow_floats.h"

namespace hone {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

constexpr int kDeepestNesting = 64;

/// Fields that older ONNX libraries lack.
enum NewField : uint8_t { kNodeOverload = 8, kFunctionDefaults = 11, kFunctionOverload = 13 };

bool isDefaultDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(const std::string& domain, const std::string& name,
                      const std::vector<std::string>& overload) {
  const std::string suffix = join(overload, "");
  return (isDefaultDomain(domain) ? name : domain + "." + name) +
         (suffix.empty() ? "" : ":" + suffix);
}

/// Producers first, and otherwise in the file's order.
std::vector<int> sorted(const Nodes& nodes) {
  std::unordered_map<std::string_view, int> producers;
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].output()) {
      if (!name.empty()) producers.emplace(name, i);
    }
  }
  enum class State : uint8_t { New, Open, Done };
  std::vector<State> states(nodes.size());
  std::vector<int> order;
  std::vector<int> pending;
  for (int i = nodes.size() - 1; i >= 0; --i) pending.push_back(i);
  while (!pending.empty()) {
    const int top = pending.back();
    if (states[top] != State::New) {
      if (std::exchange(states[top], State::Done) == State::Open) order.push_back(top);
      pending.pop_back();
      continue;
    }
    states[top] = State::Open;
    std::vector<const std::string*> reads;
    collectReads(nodes[top], reads);
    for (const std::string* name : reads) {
      const auto producer = producers.find(*name);
      if (producer == producers.end() || states[producer->second] == State::Done) continue;
      require(states[producer->second] == State::New,
              "the graph is cyclic: {} depends on itself; export the model again", quote(*name));
      pending.push_back(producer->second);
    }
  }
  return order;
}

}  // namespace

void collectReads(const onnx::NodeProto& node, std::vector<const std::string*>& names) {
  for (const std::string& name : node.input()) names.push_back(&name);
  for (const auto& attribute : node.attribute()) {
    std::vector<const std::string*> inner;
    std::unordered_set<std::string_view> own;
    for (const auto& input : attribute.g().input()) own.insert(input.name());
    for (const auto& tensor : attribute.g().initializer()) own.insert(tensor.name());
    for (const auto& output : attribute.g().output()) inner.push_back(&output.name());
    for (const onnx::NodeProto& nested : attribute.g().node()) {
      collectReads(nested, inner);
      own.insert(nested.output().begin(), nested.output().end());
    }
    std::ranges::copy_if(inner, std::back_inserter(names),
                         [&](const auto* name) { return !own.contains(*name); });
  }
}

std::string typeOf(const onnx::NodeProto& node) {
  return qualified(node.domain(), node.op_type(), bytesOfField(node, kNodeOverload));
}

std::string labelOf(const onnx::NodeProto& node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

OnnxFunctions functionsOf(const onnx::ModelProto& model) {
  OnnxFunctions functions;
  for (const onnx::FunctionProto& one : model.functions())
    functions[qualified(one.domain(), one.name(), bytesOfField(one, kFunctionOverload))] = &one;
  return functions;
}

std::optional<int64_t> defaultOpset(const OnnxOpsets& opsets) {
  for (const auto& opset : opsets) {
    if (isDefaultDomain(opset.domain())) return opset.version();
  }
  return std::nullopt;
}

Value OnnxWalker::Scope::find(const std::string& name) const {
  if (const auto found = values.find(name); found != values.end()) return found->second;
  require(parent != nullptr, "nothing defines {}; the model is damaged, so export it again",
          quote(name));
  return parent->find(name);
}

void OnnxWalker::define(Scope& scope, const std::string& name, Value value) {
  if (name.empty()) return;
  if (value && value.dtype() == DType::Float16) {
    value = value.cast(DType::Float32);
    halves_.insert(value.id());
  }
  require(scope.values.emplace(name, value).second, "{} is defined twice", quote(name));
}

void OnnxWalker::addInitializer(Scope& scope, const onnx::TensorProto& tensor, Tensor& values) {
  withContext("initializer " + quote(tensor.name()), [&] {
    if (!values.defined()) values = tensors_.read(tensor);
    const Value value = builder_.constant(values);
    if (holdsNibbles(tensor)) nibbles_.insert(value.id());
    if (bitsOfNarrowFloat(tensor.data_type())) widened_.insert(value.id());
    scope.values.erase(tensor.name());  // As in ONNX Runtime, the last one of a name counts.
    define(scope, tensor.name(), value);
  });
}

OnnxAttribute OnnxWalker::readAttribute(const Scope& scope, const onnx::AttributeProto& proto) {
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
    case onnx::AttributeProto::STRINGS:
      return std::vector(proto.strings().begin(), proto.strings().end());
    case onnx::AttributeProto::TENSOR:
      if (holdsNibbles(proto.t()))
        onnxDType(proto.t().data_type());  // Only an initializer may have four bits.
      return tensors_.read(proto.t());
    case onnx::AttributeProto::GRAPH:
      return Subgraph([this, &scope, &proto](const Values& inputs) {
        return callGraph(scope, proto.g(), inputs);
      });
    default:
      return {};
  }
}

OnnxAttributes OnnxWalker::readAttributes(const Scope& scope, const onnx::NodeProto& proto) {
  OnnxAttributes attributes;
  for (const auto& attribute : proto.attribute()) {
    require(!attributes.contains(attribute.name()), "attribute {} is given twice",
            quote(attribute.name()));
    if (attribute.ref_attr_name().empty()) {
      attributes[attribute.name()] = readAttribute(scope, attribute);
    } else if (scope.arguments != nullptr && scope.arguments->contains(attribute.ref_attr_name())) {
      attributes[attribute.name()] = scope.arguments->at(attribute.ref_attr_name());
    }
  }
  return attributes;
}

Values OnnxWalker::callGraph(const Scope& outer, const onnx::GraphProto& graph,
                             const Values& inputs) {
  require(graph.input_size() == count(inputs), "its graph takes {} inputs, not {}",
          graph.input_size(), inputs.size());
  Scope scope{&outer, outer.opset, outer.arguments};
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    Tensor values;
    addInitializer(scope, tensor, values);
  }
  for (int i = 0; i < count(inputs); ++i) define(scope, graph.input(i).name(), inputs[i]);
  convertNodes(scope, graph.node());
  Values outputs;
  for (const auto& output : graph.output()) outputs.push_back(scope.find(output.name()));
  return outputs;
}

Values OnnxWalker::callFunction(const Scope& caller, const onnx::FunctionProto& function,
                                const Values& inputs, OnnxAttributes arguments) {
  require(count(inputs) <= function.input_size(), "the function takes {} inputs, not {}",
          function.input_size(), inputs.size());
  Scope scope{nullptr, defaultOpset(function.opset_import()).value_or(caller.opset), &arguments};
  std::deque<onnx::AttributeProto> defaults;
  for (const std::string& bytes : bytesOfField(function, kFunctionDefaults)) {
    require(defaults.emplace_back().ParseFromString(bytes), "the function's defaults are damaged");
    arguments.try_emplace(defaults.back().name(), readAttribute(scope, defaults.back()));
  }
  for (int i = 0; i < function.input_size(); ++i)
    define(scope, function.input(i), i < count(inputs) ? inputs[i] : Value());
  convertNodes(scope, function.node());
  Values outputs;
  for (const std::string& name : function.output()) outputs.push_back(scope.find(name));
  return outputs;
}

void OnnxWalker::checkOperands(const std::string& type, OnnxNode& node) const {
  const bool takesCollections = type.starts_with("Sequence") || type.starts_with("Optional") ||
                                type == "ConcatFromSequence" || type == "Identity" ||
                                type == "Loop";
  const bool takesNibbles =
      type.ends_with("DequantizeLinear") || type.ends_with("GatherBlockQuantized");
  for (int i = 0; i < count(node.inputs); ++i) {
    const Value& input = node.inputs[i];
    require(!input || !isCollection(input) || takesCollections,
            "input {} is a sequence or an empty optional, and no tensor; export the model again",
            i);
    if (!input || !nibbles_.contains(input.id())) continue;
    require(takesNibbles, "input {} has four bits, which only weights may; export it in int8", i);
    node.nibbleInputs.insert(i);
  }
}

/// Such weights may be moved about, and then cast or dequantized. hone has no arithmetic for them.
void OnnxWalker::followWidened(const onnx::NodeProto& proto, const OnnxNode& node,
                               Values& results) {
  static const std::vector<std::string> kMovers = split(
      "Concat Expand Flatten Gather Identity Reshape Slice Split Squeeze Transpose Unsqueeze", " ");
  const std::string type = typeOf(proto);
  bool passesOn = std::ranges::any_of(proto.attribute(), [](const auto& one) {
    return bitsOfNarrowFloat(one.t().data_type()).has_value();
  });
  bool widens = false;
  for (int i = 0; i < count(node.inputs); ++i) {
    if (!node.inputs[i] || !isWidened(node.inputs[i])) continue;
    const bool isCast =
        (type == "Cast" || type == "CastLike" || type == "DequantizeLinear") && i != 1;
    require(isCast || contains(kMovers, type) || type == "Shape", ErrorKind::Unsupported,
            "input {} is bfloat16 or float8, which only weights may be; cast it to float32 first",
            i);
    widens = widens || isCast;
    passesOn = passesOn || contains(kMovers, type);
  }
  for (Value& result : results) {
    if (passesOn) widened_.insert(result.id());
    // The cast has changed nothing, and its result needs a node of its own.
    if (widens && isWidened(result))
      result = result.isKnown() ? builder_.constant(result.tensor()) : result.op("copy");
  }
}

/// With a constant size of 1, these would not fail, but mix the items of the batch.
void OnnxWalker::requireBatchKept(const std::string& type, const OnnxNode& node,
                                  const Value& result) const {
  if (type != "Reshape" && type != "Resize") return;
  const Value& x = node.inputs[0];
  const bool losesBatch = x.rank() > 1 && x.dim(0) == newBatch && !x.isKnown() &&
                          result.rank() > 1 && result.dim(0) == 1 && result.dim(1) != newBatch;
  require(!losesBatch, "it turns {} into {}", print(x.dims()), print(result.dims()));
}

Values OnnxWalker::callConverter(const Scope& scope, const onnx::NodeProto& proto, Values inputs) {
  const OnnxConverter* converter = findOnnxConverter(typeOf(proto));
  const auto custom = customOperators.find(typeOf(proto));
  if (converter == nullptr && custom == customOperators.end()) {
    builder_.needsUser = true;
    onUnsupported_();
  }
  OnnxNode node(builder_, scope.opset, std::move(inputs), readAttributes(scope, proto),
                proto.output_size());
  for (int i = count(node.inputs) - 1; i >= 0; --i) {
    const Value& input = node.inputs[i];
    if (!input || !isFloat(input.dtype())) continue;
    node.isHalf = isHalf(input);
    if (node.isHalf) node.halfInputs.insert(i);
  }
  checkOperands(typeOf(proto), node);
  const int firstNew = builder_.graph.size();
  builder_.label = labelOf(proto);
  Values results = custom != customOperators.end() ? convertCustom(node, custom->second)
                                                   : (*converter)(node).values;
  node.requireAllRead();
  followWidened(proto, node, results);
  if (newBatch && !results.empty()) requireBatchKept(typeOf(proto), node, results[0]);
  if (!node.warning.empty())
    builder_.warnings.push_back(fmt::format("node {}: {}", quote(labelOf(proto)), node.warning));
  for (const Value& result : results) {
    if (node.isHalf && result.id() >= firstNew && result.dtype() == DType::Float32)
      halves_.insert(result.id());
  }
  return results;
}

void OnnxWalker::convert(Scope& scope, const onnx::NodeProto& proto) {
  Values inputs;
  for (const std::string& name : proto.input())
    inputs.push_back(name.empty() ? Value() : scope.find(name));
  const auto function = functions_.find(typeOf(proto));
  const Values results =
      function != functions_.end()
          ? callFunction(scope, *function->second, inputs, readAttributes(scope, proto))
          : callConverter(scope, proto, std::move(inputs));
  for (int i = 0; i < proto.output_size(); ++i) {
    if (proto.output(i).empty()) continue;
    require(i < count(results), ErrorKind::Unsupported, "output {} is not supported", i);
    define(scope, proto.output(i), results[i]);
  }
}

void OnnxWalker::convertNodes(Scope& scope, const Nodes& nodes) {
  require(depth_ < kDeepestNesting, "graphs and functions nest deeper than the limit of {}",
          kDeepestNesting);
  steps_ += nodes.size() + 1;
  require(steps_ <= kMostNodes, "the model unrolls into more than the limit of {} nodes",
          kMostNodes);
  const Nested nested(depth_);
  for (const int i : sorted(nodes)) {
    withContext(
        fmt::format("node {} ({})", quote(labelOf(nodes[i])), printable(nodes[i].op_type())),
        [&] { convert(scope, nodes[i]); });
  }
}

}  // namespace hone
