#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/shapes.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

enum AttentionInput : uint8_t { kMask = 3, kPastKeys, kPastValues, kValidKeys };

/// `[batch, head, position, feature]`, from that or from `[batch, position, all features]`.
Value byHeads(const Value& x, int64_t heads) {
  if (x.rank() == 4) {
    require(heads == 0 || heads == x.extent(1), "an input has {} heads, not {}", x.extent(1),
            heads);
    return x;
  }
  require(x.rank() == 3 && heads > 0, "an input needs 4 axes, or 3 and a number of heads");
  return x.reshape({x.dim(0), x.dim(1), heads, -1}).moveAxis(2, 1);
}

Value likeInput(const Value& y, const Value& input) {
  return input.rank() == 4 ? y : y.moveAxis(1, 2).reshape({y.dim(0), y.dim(2), -1});
}

/// What is added to the scores: for each mask, minus infinity where it hides a key from a query.
Values biasesFor(OnnxNode& node, const Value& scores) {
  const Value key = node.builder.iota(scores.dim(-1));
  Values biases;
  const auto only = [&](const Value& allowed) {
    biases.push_back(select(allowed, scores.like(0), -HUGE_VAL));
  };
  if (node.has(kMask)) {
    const bool isBool = node[kMask].dtype() == DType::Bool;
    const Value given = isBool ? node[kMask] : node[kMask].cast(scores.dtype());
    const Value mask =
        given.pad(-1, 0, scores.dim(-1) - given.dim(-1), given.like(isBool ? 0 : -HUGE_VAL));
    if (isBool) only(mask);
    if (!isBool) biases.push_back(mask);
  }
  const Value validKeys = node.has(kValidKeys) ? node[kValidKeys].along(0, 4) : Value();
  if (node.flag("is_causal")) {
    const Value query = node.builder.iota(scores.dim(-2)).unsqueeze(1);
    // The queries follow the past keys, or else are the last of the valid ones.
    const Value past = node.builder.extent(node.has(kPastKeys) ? node[kPastKeys].dim(2) : 0);
    only(lessEqual(
        key, validKeys ? query + (validKeys - node.builder.extent(scores.dim(-2))) : query + past));
  }
  if (validKeys) only(less(key, validKeys));
  return biases;
}

/// For each query, whether it sees no key at all. Nothing if every query is known to see one.
Value blindQueries(const Values& biases) {
  if (biases.empty()) return {};
  Value total = biases[0];
  for (const Value& bias : std::span(biases).subspan(1)) total = total + bias;
  const Value blind = equal(total.reduce("reduce_max", {-1}), -HUGE_VAL);
  return blind.isKnown() && !contains(blind.tensor().bytes(), '\1') ? Value() : blind;
}

Values convertAttention(OnnxNode& node) {
  require(node.has(kPastKeys) == node.has(kPastValues) &&
              !(node.has(kPastKeys) && node.has(kValidKeys)),
          "a cache is either past_key with past_value, or nonpad_kv_seqlen");
  const NodeId firstNode = node.builder.graph.size();
  const Value query = byHeads(node[0], node.integer("q_num_heads", 0));
  const auto withPast = [&](int now, int past) {
    const Value current = byHeads(node[now], node.integer("kv_num_heads", 0));
    return node.has(past) ? concat({node[past], current}, 2) : current;
  };
  const Value keys = withPast(1, kPastKeys);
  const Value values = withPast(2, kPastValues);
  const int64_t heads = query.extent(1);
  require(keys.extent(1) > 0 && heads % keys.extent(1) == 0,
          "{} query heads cannot share {} key heads", heads, keys.extent(1));
  const auto shared = [&](const Value& x) { return x.stretch(1, heads / keys.extent(1)); };
  const float scale = node.real("scale", 1 / std::sqrt(static_cast<float>(query.extent(3))));
  const Value raw = query.op("matmul", {shared(keys).moveAxis(2, 3)}) * scale;
  const float cap = node.real("softcap", 0);
  const Value capped = cap > 0 ? (raw / cap).op("tanh") * cap : raw;
  const Values biases = biasesFor(node, capped);
  Value scores = capped;
  for (const Value& bias : biases) scores = scores + bias;
  const bool isPrecise =
      node.integer("softmax_precision", 0) == static_cast<int64_t>(DType::Float64);
  const Value weights =
      softmax(isPrecise ? scores.cast(DType::Float64) : scores, {-1}).cast(scores.dtype());
  // Such a query's weights are NaNs. Clearing its result afterwards keeps the chain whole.
  const Value blind = blindQueries(biases);
  const auto cleared = [&](const Value& x) { return blind ? select(blind, 0.0, x) : x; };
  const Values stages{raw, capped, scores, cleared(weights)};
  const int64_t shown = node.integer("qk_matmul_output_mode", 0);
  require(shown >= 0 && shown < count(stages), "qk_matmul_output_mode is out of range");
  const Value result = likeInput(cleared(weights.op("matmul", {shared(values)})), node[0]);
  if (blind || (cap > 0 && node.outputCount > 3)) node.builder.graph.markMended(firstNode);
  return {result, keys, values, stages[shown]};
}

Value convertRotaryEmbedding(OnnxNode& node) {
  const Value x = byHeads(node[0], node.integer("num_heads", 0));
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  const int64_t half = (stated != 0 ? stated : x.extent(3)) / 2;
  if (node.has(3)) node.builder.checkIndices(node[3], {node[1].dim(0)});
  const auto table = [&](int position) {
    return (node.has(3) ? node[position].gather(0, node[3]) : node[position])
        .slice(-1, 0, half)
        .unsqueeze(-3);
  };
  const bool interleaved = node.flag("interleaved");
  const Value a = x.slice(3, 0, half, interleaved ? 2 : 1);
  const Value b = x.slice(3, interleaved ? 1 : half, half, interleaved ? 2 : 1);
  const Value cosines = table(1);
  const Value sines = table(2);
  const Values turned{a * cosines - b * sines, a * sines + b * cosines};
  const Value rotated = interleaved
                            ? stack(turned, -1).reshape({x.dim(0), x.dim(1), x.dim(2), 2 * half})
                            : concat(turned, 3);
  return likeInput(concat({rotated, x.slice(3, 2 * half, x.extent(3) - 2 * half)}, 3), node[0]);
}

}  // namespace

OnnxConverters onnxAttentionConverters() {
  return {{"Attention", convertAttention}, {"RotaryEmbedding", convertRotaryEmbedding}};
}

}  // namespace hone
