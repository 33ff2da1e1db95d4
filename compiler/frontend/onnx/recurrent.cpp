#include "compiler/frontend/compose/recurrent.h"

#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/shapes.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

enum Input : uint8_t {
  kData,
  kWeights,
  kRecurrence,
  kBias,
  kLengths,
  kInitialOutput,
  kInitialMemory,
  kPeepholes
};

/// Hands out a node's activations in order. Each takes the alphas and betas that it needs.
class Activations {
 public:
  explicit Activations(OnnxNode& node)
      : names_(node.attribute<std::vector<std::string>>("activations")
                   .value_or(std::vector<std::string>())),
        alphas_(
            node.attribute<std::vector<float>>("activation_alpha").value_or(std::vector<float>())),
        betas_(
            node.attribute<std::vector<float>>("activation_beta").value_or(std::vector<float>())),
        clip_(node.attribute<float>("clip")) {}

  Activation next(const std::string& fallback, bool clips = true) {
    const Activation plain = named(lowerCase(take(names_, fallback)));
    if (!clips || !clip_) return plain;
    return [plain, limit = *clip_](const Value& x) { return plain(clamp(x, -limit, limit)); };
  }

 private:
  template <class T>
  static T take(std::vector<T>& list, T fallback) {
    if (list.empty()) return fallback;
    T first = list.front();
    list.erase(list.begin());
    return first;
  }

  Activation named(const std::string& name) {
    if (name == "relu" || name == "tanh" || name == "sigmoid")
      return [=](const Value& x) { return x.op(name); };
    if (name == "softsign") return [](const Value& x) { return x / (x.op("abs") + 1); };
    if (name == "softplus") return softplus;
    const float alpha = take(alphas_, name == "leakyrelu"     ? 0.01F
                                      : name == "hardsigmoid" ? 0.2F
                                                              : 1);
    if (name == "leakyrelu") return [=](const Value& x) { return leakyRelu(x, alpha); };
    if (name == "thresholdedrelu")
      return [=](const Value& x) { return select(less(alpha, x), x, 0.0); };
    if (name == "elu") return [=](const Value& x) { return elu(x, alpha); };
    const float beta = take(betas_, name == "hardsigmoid" ? 0.5F : name == "affine" ? 0 : 1);
    if (name == "affine") return [=](const Value& x) { return x * alpha + beta; };
    if (name == "scaledtanh") return [=](const Value& x) { return (x * beta).op("tanh") * alpha; };
    require(name == "hardsigmoid", ErrorKind::Unsupported, "the activation {} is not supported",
            quote(name));
    return [=](const Value& x) { return hardSigmoid(x, alpha, beta); };
  }

  std::vector<std::string> names_;
  std::vector<float> alphas_;
  std::vector<float> betas_;
  std::optional<float> clip_;
};

/// One direction of a layer. A cell may take a part of the recurrence's bias for itself.
struct Direction {
  Value own(int input) const { return node[input].slice(0, number, 1).squeeze(0); }

  /// `[terms, gates]`. Bytes are dequantized last, so that their product can keep them narrow.
  Value matrix(int input, bool isQuantized) const {
    if (!isQuantized) return own(input).transpose({1, 0});
    const int scale = kPeepholes - 1 + 2 * input;
    return own(input).op("dequantize",
                         {own(scale).reshape({1, -1}), own(scale + 1).reshape({1, -1})});
  }

  OnnxNode& node;
  Activations& activations;
  int number;
  Value recurrence;
  Value recurrenceBias;
};

Cell rnnCell(Direction& direction) {
  return [recurrence = direction.recurrence, activation = direction.activations.next("tanh")](
             const Value& input, const Values& state) {
    return Values{activation(state[0].op("matmul", {recurrence}) + input)};
  };
}

Cell gruCell(Direction& direction) {
  const int64_t hidden = direction.recurrence.extent(0);
  const Activation gate = direction.activations.next("sigmoid");
  const Activation candidate = direction.activations.next("tanh");
  const bool resetsLast = direction.node.flag("linear_before_reset");
  const Value whole = direction.recurrence;
  const Values recurrence = splitInto(whole, 1, {2 * hidden, hidden});
  const Values bias = splitInto(direction.recurrenceBias, 0, {2 * hidden, hidden});
  if (resetsLast) direction.recurrenceBias = bias[0].pad(0, 0, hidden, whole.like(0));
  return [=](const Value& input, const Values& state) {
    const Values given = splitEvenly(input, 1, 3);
    const Values fed = splitEvenly(state[0].op("matmul", {resetsLast ? whole : recurrence[0]}), 1,
                                   resetsLast ? 3 : 2);
    const Value update = gate(given[0] + fed[0]);
    const Value reset = gate(given[1] + fed[1]);
    const Value next =
        candidate(given[2] + (resetsLast ? reset * (fed[2] + bias[1])
                                         : (reset * state[0]).op("matmul", {recurrence[1]})));
    return Values{next + update * (state[0] - next)};
  };
}

Cell lstmCell(Direction& direction) {
  LstmCell cell{direction.recurrence};
  if (direction.node.has(kPeepholes)) cell.peepholes = splitEvenly(direction.own(kPeepholes), 0, 3);
  cell.gate = direction.activations.next("sigmoid");
  cell.candidate = direction.activations.next("tanh");
  cell.output = direction.activations.next("tanh", false);
  cell.coupled = direction.node.flag("input_forget");
  return cell;
}

/// Quantized weights are stored transposed.
Values convertLayer(OnnxNode& node, Cell (*makeCell)(Direction&), int states,
                    bool isQuantized = false) {
  const std::string way = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const bool batchFirst = node.flag("layout");
  const Value x = timeFirst(node[kData], !batchFirst);
  const int64_t hidden = node[kRecurrence].extent(isQuantized ? 1 : 2);
  require(node.integer("hidden_size", hidden) == hidden, "hidden_size disagrees with the weights");
  if (node.has(kLengths)) node.builder.checkLengths(node[kLengths], x.dim(0));
  // As in ONNX Runtime, an empty sequence ends in zeros rather than in its initial state.
  const Value lengths = node.has(kLengths)      ? node[kLengths].along(0, 2)
                        : isAtMost(1, x.dim(0)) ? Value()
                                                : node.builder.extent(x.dim(0));
  Activations activations(node);
  std::vector<Values> results(1 + states);
  for (int number = 0; number < (way == "bidirectional" ? 2 : 1); ++number) {
    Direction direction{node, activations, number};
    direction.recurrence = direction.matrix(kRecurrence, isQuantized);
    const Values biases =
        splitEvenly(node.has(kBias) ? direction.own(kBias)
                                    : x.like(0).broadcast({2 * direction.recurrence.extent(1)}),
                    0, 2);
    direction.recurrenceBias = biases[1];
    const Cell cell = makeCell(direction);
    Values state;
    for (int input = kInitialOutput; count(state) < states; ++input) {
      state.push_back(node.has(input)
                          ? timeFirst(node[input], !batchFirst).slice(0, number, 1).squeeze(0)
                          : x.like(0).broadcast({x.dim(1), hidden}));
    }
    const Value inputs = x.op("matmul", {direction.matrix(kWeights, isQuantized)}) +
                         (biases[0] + direction.recurrenceBias);
    const Values own =
        unroll(cell, inputs, state, way == "reverse" || number == 1, node.optional(kLengths));
    for (int i = 0; i <= states; ++i)
      results[i].push_back(i > 0 && lengths ? select(less(0.0, lengths), own[i], 0.0) : own[i]);
  }
  Values outputs{stack(results[0], 1).moveAxis(2, batchFirst ? 0 : 2)};
  for (int i = 1; i <= states; ++i) outputs.push_back(timeFirst(stack(results[i], 0), !batchFirst));
  return outputs;
}

}  // namespace

OnnxConverters onnxRecurrentConverters() {
  return {
      {"GRU", [](OnnxNode& node) { return convertLayer(node, gruCell, 1); }},
      {"LSTM", [](OnnxNode& node) { return convertLayer(node, lstmCell, 2); }},
      {"RNN", [](OnnxNode& node) { return convertLayer(node, rnnCell, 1); }},
      {"com.microsoft.DynamicQuantizeLSTM",
       [](OnnxNode& node) { return convertLayer(node, lstmCell, 2, true); }},
  };
}

}  // namespace hone
