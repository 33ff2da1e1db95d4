// Recurrent layers, branches and loops, which are unrolled at compile time.

#include "compiler/frontend/compose/shapes.h"
#include "compiler/frontend/tflite/lstm.h"

namespace hone {
namespace {

Value convertRnn(const TfliteNode& node) {
  const auto& options = node.options<tfl::SequenceRnn>();
  const Value recurrence = node.weights(2).transpose({1, 0});
  const Cell cell = [&](const Value& input, const Values& state) {
    return Values{
        recurrentActivation(options.activation())(state[0].op("matmul", {recurrence}) + input)};
  };
  const Value inputs =
      timeFirst(node[0], options.time_major()).op("matmul", {node.weights(1).transpose({1, 0})}) +
      node[3];
  const Values results = unroll(cell, inputs, {node[4]}, false);
  node.update(4, results[1]);
  return timeFirst(results[0], options.time_major());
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
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", forAnyType(convertSequenceLstm)},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", {convertRnn}},
      {"WHILE", forAnyType(convertWhile)},
  };
}

}  // namespace hone
