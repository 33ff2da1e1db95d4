#include "compiler/frontend/tflite/walker.h"

#include "compiler/frontend/nested.h"
#include "compiler/frontend/tflite/shorts.h"
#include "compiler/frontend/tflite/tensors.h"

namespace hone {
namespace {

bool takesComplexNumbers(const std::string& type) {
  static const std::vector<std::string> kTypes = split(
      "CAST COMPLEX_ABS CONCATENATION EXPAND_DIMS GATHER IMAG PACK REAL RESHAPE RFFT2D SHAPE SLICE "
      "SPLIT SPLIT_V SQUEEZE STABLEHLO_COMPOSITE STRIDED_SLICE TRANSPOSE UNPACK",
      " ");
  return contains(kTypes, type);
}

Values resultsOf(const std::string& type, const TfliteNode& node) {
  const bool isComplex =
      node.output().isComplex || std::ranges::any_of(node.inputs, &TfliteOperand::isComplex);
  require(!isComplex || takesComplexNumbers(type), ErrorKind::Unsupported,
          "it cannot take complex numbers; convert the model with their real and imaginary parts");
  const TfliteConverter& converter = *findTfliteConverter(type);
  if (needsFloats(type, converter, node)) return throughFloats(converter.plain, node);
  const bool isQuantized =
      node.output().quantization || (node.has(0) && node.input(0).quantization);
  require(!isQuantized || converter.quantized, ErrorKind::Unsupported,
          "its quantized form is not supported; keep it in float when converting");
  return (isQuantized ? converter.quantized : converter.plain)(node).values;
}

}  // namespace

Values TfliteWalker::convert(const TflitePart& part, const Values& inputs) {
  constexpr int kDeepestNesting = 64;
  require(depth_ < kDeepestNesting, "subgraphs nest deeper than the limit of {}", kDeepestNesting);
  const Nested nested(depth_);
  steps_ += count(part.operators) + 1;
  require(steps_ <= kMostNodes, "the model unrolls into more than the limit of {} nodes",
          kMostNodes);
  Scope scope{*part.graph};
  for (int i = 0; i < count(inputs); ++i) scope.values[part.inputs[i].tensor] = inputs[i];
  for (const tfl::Operator* op : part.operators) {
    withContext(fmt::format("node {} ({})", quote(labelOf(*part.graph, *op)),
                            printable(typeOf(model_, *op))),
                [&] { convertOperator(scope, *op); });
  }
  Values outputs;
  for (const TflitePart::Port& output : part.outputs)
    outputs.push_back(operand(scope, output.tensor, true).value);
  return outputs;
}

Values TfliteWalker::call(int subgraph, const Values& inputs) {
  const TflitePart part(entry(model_.subgraphs(), subgraph, "subgraph"));
  require(part.inputs.size() == inputs.size(), "subgraph {} takes {} inputs, not {}", subgraph,
          part.inputs.size(), inputs.size());
  return convert(part, inputs);
}

std::string_view TfliteWalker::dataOf(const tfl::Tensor& tensor) const {
  require(tensor.external_buffer() == 0,
          "its data is in another file; convert the model as one file");
  if (tensor.buffer() == 0) return {};
  const tfl::Buffer& buffer = entry(model_.buffers(), tensor.buffer(), "buffer");
  if (buffer.offset() > 1) {
    require(buffer.offset() <= file_.size() && buffer.size() <= file_.size() - buffer.offset(),
            "the file is cut short; convert or download it again");
    return file_.substr(buffer.offset(), buffer.size());
  }
  if (buffer.data() == nullptr) return {};
  return {reinterpret_cast<const char*>(buffer.data()->data()), buffer.data()->size()};
}

Value TfliteWalker::storedValue(const tfl::Tensor& tensor, const std::string& name,
                                const TfliteOperand& operand) {
  const Shape shape = listOf(tensor.shape());
  checkShape(shape);
  if (tensor.is_variable()) {
    const Value zeros =
        builder_.scalar(operand.dtype, operand.quantization ? operand.quantization.zero() : 0)
            .broadcast(shape);
    return keepsVariables_ ? variables.read(keyOf(tensor), name, zeros) : zeros;
  }
  Value& value = constants_[&tensor];
  const std::string_view data = dataOf(tensor);
  require(!data.empty() || elementCount(shape) == 0,
          "it is read before it is written; the graph is cyclic or damaged");
  if (!value) value = builder_.constant(readTfliteTensor(tensor, data));
  return value;
}

TfliteOperand TfliteWalker::operand(const Scope& scope, int64_t index, bool isRead) {
  const tfl::Tensor& tensor = entry(scope.graph.tensors(), index, "tensor");
  return withContext("tensor " + quote(nameOf(scope.graph, index)), [&] {
    TfliteOperand result{{},
                         tfliteDType(tensor.type()),
                         quantizationOf(tensor),
                         listOf(tensor.shape()),
                         tensor.type() == tfl::TensorType::COMPLEX64};
    if (!isRead) return result;
    const auto found = scope.values.find(index);
    result.value = found != scope.values.end()
                       ? found->second
                       : storedValue(tensor, nameOf(scope.graph, index), result);
    require(result.value.dtype() == result.dtype, "it is given {}",
            info(result.value.dtype()).name);
    return result;
  });
}

/// Variable tensors may have equal names, or none.
std::string TfliteWalker::keyOf(const tfl::Tensor& tensor) const {
  return fmt::format("tensor at {}", reinterpret_cast<const char*>(&tensor) - file_.data());
}

void TfliteWalker::convertResource(Scope& scope, const tfl::Operator& op, const std::string& type) {
  std::map<int, Value> updates;
  const TfliteNode node{builder_, op, {}, {}, {}, updates};
  if (type == "CALL_ONCE")
    return variables.initialize([&] { call(node.options<tfl::CallOnce>().subgraph(), {}); });
  const Shape inputs = listOf(op.inputs());
  const Shape outputs = listOf(op.outputs());
  const bool assigns = type == "ASSIGN_VARIABLE";
  require(count(outputs) == (assigns ? 0 : 1) && count(inputs) == (assigns                ? 2
                                                                   : type == "VAR_HANDLE" ? 0
                                                                                          : 1),
          "it has the wrong number of inputs or outputs; convert the model again");
  if (type == "VAR_HANDLE") {
    scope.handles[outputs[0]] = variableOf(op);
    return;
  }
  require(scope.handles.contains(inputs[0]),
          "its variable comes from no VAR_HANDLE of this subgraph");
  const std::string& name = scope.handles.at(inputs[0]);
  if (assigns) return variables.assignResource(name, operand(scope, inputs[1], true).value);
  const Shape shape = listOf(entry(scope.graph.tensors(), outputs[0], "tensor").shape());
  const Value zeros = builder_.scalar(operand(scope, outputs[0], false).dtype, 0).broadcast(shape);
  builder_.label = labelOf(scope.graph, op);
  scope.values[outputs[0]] = variables.readResource(name, zeros);
}

void TfliteWalker::convertOperator(Scope& scope, const tfl::Operator& op) {
  if (const std::string type = typeOf(model_, op); contains(kResourceOperators, type))
    return convertResource(scope, op, type);
  std::map<int, Value> updates;
  TfliteNode node{builder_,
                  op,
                  {},
                  {},
                  [this](int subgraph, const Values& inputs) {
                      return call(subgraph, inputs); },
                  updates};
  for (const int64_t index : listOf(op.inputs()))
    node.inputs.push_back(index == -1 ? TfliteOperand() : operand(scope, index, true));
  const Shape outputs = listOf(op.outputs());
  require(!outputs.empty(), "it has no output");
  for (const int64_t index : outputs) node.outputs.push_back(operand(scope, index, false));
  for (const int64_t index : listOf(op.intermediates()))
    node.intermediates.push_back(operand(scope, index, false).quantization);
  builder_.label = labelOf(scope.graph, op);
  const Values results = resultsOf(typeOf(model_, op), node);
  require(results.size() == outputs.size(), "it has {} outputs, not {}", results.size(),
          outputs.size());
  for (int i = 0; i < count(results); ++i) {
    require(results[i].dtype() == node.outputs[i].dtype, ErrorKind::Unsupported,
            "a result of {} is not supported", info(node.outputs[i].dtype).name);
    scope.values[outputs[i]] = results[i];
  }
  for (const auto& [position, value] : updates) {
    const tfl::Tensor& tensor = entry(scope.graph.tensors(), op.inputs()->Get(position), "tensor");
    if (!tensor.is_variable()) continue;
    if (keepsVariables_) variables.assign(keyOf(tensor), value);
    if (!keepsVariables_) scope.values[op.inputs()->Get(position)] = value;
  }
}

}  // namespace hone
