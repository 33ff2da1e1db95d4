// Recurrent layers, branches and loops, which are unrolled at compile time.

#include "compiler/frontend/compose/recurrent.h"
#include "compiler/frontend/compose/shapes.h"
#include "compiler/frontend/tflite/node.h"

namespace hone {
namespace {

Activation activationOf(tfl::Activation kind) {
  return [=](const Value& x) {
    return kind == tfl::Activation::TANH ? x.op("tanh") : activate(x, kind);
  };
}

Value timeFirst(const Value& x, bool isAlready) {
  return x.transpose(isAlready ? Shape{0, 1, 2} : Shape{1, 0, 2});
}

Value convertLstm(const TfliteNode& node) {
  enum Input : uint8_t {
    kWeights = 1,
    kRecurrence = 5,
    kPeepholes = 9,
    kBias = 12,
    kProjection = 16,
    kState = 18,
    kNorms = 20
  };
  const auto& options = node.options<tfl::SequenceLstm>();
  require(
      node.has(kWeights) && !node.has(kProjection) && !node.has(kNorms + 1) && !options.diagonal(),
      "coupled gates, projection, layer norm and diagonal weights are not supported");
  // The file has the gates in the order input, forget, cell, output.
  const auto gates = [&](int first) {
    return concat(
        {node.real(first), node.real(first + 3), node.real(first + 1), node.real(first + 2)}, 0);
  };
  LstmCell cell{gates(kRecurrence).transpose({1, 0})};
  if (node.has(kPeepholes))
    cell.peepholes = {node.real(kPeepholes), node.real(kPeepholes + 2), node.real(kPeepholes + 1)};
  cell.gate = [](const Value& x) { return x.op("sigmoid"); };
  cell.candidate = cell.output = activationOf(options.activation());
  cell.memoryLimit = options.cell_clip();
  const Value x = timeFirst(node[0], options.time_major());
  const Value inputs = x.op("matmul", {gates(kWeights).transpose({1, 0})}) + gates(kBias);
  const auto initial = [&](int position) { return node[position].reshape({x.extent(1), -1}); };
  return timeFirst(unroll(cell, inputs, {initial(kState), initial(kState + 1)}, false)[0],
                   options.time_major());
}

Value convertRnn(const TfliteNode& node) {
  const auto& options = node.options<tfl::SequenceRnn>();
  const Value recurrence = node.real(2).transpose({1, 0});
  const Cell cell = [&](const Value& input, const Values& state) {
    return Values{activationOf(options.activation())(state[0].op("matmul", {recurrence}) + input)};
  };
  const Value inputs =
      timeFirst(node[0], options.time_major()).op("matmul", {node.real(1).transpose({1, 0})}) +
      node[3];
  return timeFirst(unroll(cell, inputs, {node[4]}, false)[0], options.time_major());
}

bool holds(const Value& condition) {
  require(condition.isKnown(),
          "the condition depends on the model's inputs; convert the model with a fixed one");
  return condition.reshape({}).tensor().real(0) != 0;
}

Values inputsFrom(const TfliteNode& node, int first) {
  Values values;
  for (int i = first; i < count(node.inputs); ++i) values.push_back(node[i]);
  return values;
}

Values convertIf(const TfliteNode& node) {
  const auto& options = node.options<tfl::If>();
  return node.call(holds(node[0]) ? options.then_graph() : options.else_graph(),
                   inputsFrom(node, 1));
}

Values convertWhile(const TfliteNode& node) {
  const auto& options = node.options<tfl::While>();
  for (Values state = inputsFrom(node, 0);; state = node.call(options.body_graph(), state)) {
    const Values condition = node.call(options.condition_graph(), state);
    require(condition.size() == 1, "the condition has {} results", condition.size());
    if (!holds(condition[0])) return state;
  }
}

Value convertReverseSequence(const TfliteNode& node) {
  const auto& options = node.options<tfl::ReverseSequence>();
  return reverseSequences(node[0], node[1], options.time_axis(), options.batch_axis());
}

}  // namespace

TfliteConverters tfliteSequenceConverters() {
  return {
      {"IF", forAnyType(convertIf)},
      {"REVERSE_SEQUENCE", forAnyType(convertReverseSequence)},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", {convertLstm}},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", {convertRnn}},
      {"WHILE", forAnyType(convertWhile)},
  };
}

}  // namespace hone
