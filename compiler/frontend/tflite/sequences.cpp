// Recurrent layers, branches and loops.

#include "compiler/frontend/compose/branches.h"
#include "compiler/frontend/compose/loops.h"
#include "compiler/frontend/compose/shapes.h"
#include "compiler/frontend/tflite/fixed_point.h"
#include "compiler/frontend/tflite/lstm.h"
#include "compiler/ops/integer_product.h"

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

/// Each filter keeps its last responses to the features, and weighs them over time.
Value convertSvdf(const TfliteNode& node) {
  enum : uint8_t { kFeatureWeights = 1, kTimeWeights, kBias, kMemory };
  const auto& options = node.options<tfl::Svdf>();
  const bool isInteger = static_cast<bool>(node.input(0).quantization);
  const auto scaleOf = [&](int position) { return node.input(position).quantization.scale(); };
  Value newest;
  if (isInteger) {
    const Offset data{node[0], node[0].like(node.input(0).quantization.zero())};
    newest =
        requantize(integerProduct("matmul", {}, data, {node[kFeatureWeights].transpose({1, 0})}),
                   {scaleOf(0) * scaleOf(kFeatureWeights) / scaleOf(kMemory)}, node.input(kMemory));
  } else {
    newest = node[0].op("matmul", {node.weights(kFeatureWeights).transpose({1, 0})});
  }
  const Dim steps = node[kTimeWeights].dim(1);
  const Value before = node[kMemory].reshape({newest.dim(0), newest.dim(1), steps});
  const Value memory =
      concat({before.slice(2, steps == 1 ? 0 : 1, steps - 1), newest.unsqueeze(2)}, 2);
  node.update(kMemory, memory);
  const Value terms = isInteger ? memory.cast(DType::Int32) * node[kTimeWeights].cast(DType::Int32)
                                : memory * node.weights(kTimeWeights);
  Value sums =
      terms.reshape({newest.dim(0), -1, steps * options.rank()}).reduce("reduce_sum", {2}, false);
  if (node.has(kBias)) sums = sums + node[kBias];
  if (!isInteger) return recurrentActivation(options.activation())(sums);
  // As in TFLite, the result's range stands for the activation.
  return requantize(sums,
                    {scaleOf(kMemory) * scaleOf(kTimeWeights) / node.output().quantization.scale()},
                    node.output());
}

Values inputsFrom(const TfliteNode& node, int first) {
  Values values;
  for (int i = first; i < count(node.inputs); ++i) values.push_back(node[i]);
  return values;
}

Values convertIf(const TfliteNode& node) {
  const auto& options = node.options<tfl::If>();
  const Values inputs = inputsFrom(node, 1);
  return branchOn(
      node[0], [&] { return node.call(options.then_graph(), inputs); },
      [&] { return node.call(options.else_graph(), inputs); });
}

Values convertWhile(const TfliteNode& node) {
  const auto& options = node.options<tfl::While>();
  Loop loop{inputsFrom(node, 0)};
  loop.goesOn = [&](const Values& state) {
    const Values condition = node.call(options.condition_graph(), state);
    require(condition.size() == 1, "the condition has {} results", condition.size());
    return condition[0];
  };
  loop.body = [&](const Value& /*trip*/, const Values& state) {
    const Values next = node.call(options.body_graph(), state);
    require(next.size() == state.size(), "the body has {} results, not {}", next.size(),
            state.size());
    return next;
  };
  return translateLoop(node.builder, loop);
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
      {"STABLEHLO_COMPOSITE", forAnyType([](const TfliteNode& node) {
         return node.call(decompositionOf(node.op), inputsFrom(node, 0));
       })},
      {"SVDF", forAnyType(convertSvdf)},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", forAnyType(convertSequenceLstm)},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", {convertRnn}},
      {"WHILE", forAnyType(convertWhile)},
  };
}

}  // namespace hone
