#include "compiler/frontend/compose/attention.h"

#include "compiler/frontend/compose/loops.h"
#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

enum AttentionInput : uint8_t { kMask = 3, kPastKeys, kPastValues, kValidKeys };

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
  const Value query = node.builder.iota(scores.dim(-2)).unsqueeze(1);
  // The queries follow the past keys, or else are the last of the valid ones.
  const Value past = node.builder.extent(node.has(kPastKeys) ? node[kPastKeys].dim(2) : 0);
  const Value own =
      validKeys ? query + (validKeys - node.builder.extent(scores.dim(-2))) : query + past;
  if (node.flag("is_causal")) only(lessEqual(key, own));
  const auto reach = [&](const std::string& side) {
    return static_cast<double>(std::min(node.integer(side + "_window_size", -1), kMaxElements));
  };
  if (reach("left") >= 0) only(lessEqual(own - reach("left"), key));
  if (reach("right") >= 0) only(lessEqual(key, own + reach("right")));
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
  const Value query = byHeads(node[0], node.integer("q_num_heads", 0));
  const auto withPast = [&](int now, int past) {
    const Value current = byHeads(node[now], node.integer("kv_num_heads", 0));
    return node.has(past) ? concat({node[past], current}, 2) : current;
  };
  const Value keys = withPast(1, kPastKeys);
  const Value values = withPast(2, kPastValues);
  const Value raw = scoresOf(query, keys, node.real("scale", usualScale(query)));
  const float cap = node.real("softcap", 0);
  const Value capped = softlyCapped(raw, cap);
  const Values biases = biasesFor(node, capped);
  Value scores = capped;
  for (const Value& bias : biases) scores = scores + bias;
  Value validValues = values;
  if (node.has(kValidKeys)) {
    node.builder.checkLengths(node[kValidKeys], keys.dim(2));
    const Value isValid = less(node.builder.iota(keys.dim(2)), node[kValidKeys].along(0, 2));
    scores = select(isValid.unsqueeze(1).unsqueeze(1), scores, -HUGE_VAL);
    validValues = withFinitePadding(values, isValid);
  }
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
  const Value result =
      likeInput(cleared(weights.op("matmul", {sharedBy(query, validValues)})), node[0]);
  return {result, keys, values, stages[shown]};
}

Value convertRotaryEmbedding(OnnxNode& node) {
  const Value x = byHeads(node[0], node.integer("num_heads", 0));
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  const int64_t half = (stated != 0 ? stated : x.extent(3)) / 2;
  if (node.has(3)) node.builder.checkIndices(node[3], {node[1].dim(0)}, Negatives::Refused);
  const auto table = [&](int position) {
    return node.has(3) ? node[position].gather(0, node[3]) : node[position];
  };
  const Value cosines = table(1);
  return likeInput(rotate(x, cosines, table(2), half, node.flag("interleaved")), node[0]);
}

Value convertFlexAttention(OnnxNode& node) {
  const Value query = byHeads(node[0], 0);
  const int64_t stated = node.integer("softmax_precision", 0);
  const DType precision =
      stated == static_cast<int64_t>(DType::Float64) ? DType::Float64 : query.dtype();
  const auto modified = [&](const std::string& name, const Value& x) {
    const std::optional<Subgraph> modifier = node.attribute<Subgraph>(name);
    const Values results = modifier ? (*modifier)({x}) : Values{x};
    require(results.size() == 1, "{} must have one result", name);
    return results[0];
  };
  const Value scores = scoresOf(query, byHeads(node[1], 0), node.real("scale", usualScale(query)));
  const Value weights =
      modified("prob_mod", softmax(modified("score_mod", scores.cast(precision)), {-1}));
  return weights.cast(query.dtype()).op("matmul", {sharedBy(query, byHeads(node[2], 0))});
}

/// Each head keeps a matrix of keys by values, which every position decays and then writes to.
Values convertLinearAttention(OnnxNode& node) {
  enum : uint8_t { kPastState = 3, kDecay, kRate };
  node.ignore("chunk_size");
  const std::string rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const auto heads = node.required<int64_t>("kv_num_heads");
  const Value query = byHeads(node[0], node.required<int64_t>("q_num_heads"));
  const Value keys = byHeads(node[1], heads);
  const Value values = byHeads(node[2], heads);
  const Value decays = rule.starts_with("gated") ? byHeads(node[kDecay], heads).op("exp") : Value();
  const Value rates =
      rule.ends_with("delta") ? byHeads(node[kRate], node[kRate].extent(-1)) : Value();
  const Dims shape{keys.dim(0), heads, keys.dim(3), values.dim(3)};
  Loop loop{{node.has(kPastState) ? node[kPastState] : keys.like(0).broadcast(shape)},
            node.builder.extent(keys.dim(2)),
            true};
  loop.body = [&](const Value& trip, const Values& state) {
    const auto now = [&](const Value& x) { return rowAt(x, 2, trip); };
    const Value kept = decays ? state[0] * now(decays).unsqueeze(3) : state[0];
    Value written = now(values).unsqueeze(2);
    if (rates)
      written = (written - now(keys).unsqueeze(2).op("matmul", {kept})) * now(rates).unsqueeze(3);
    const Value next = kept + now(keys).unsqueeze(3) * written;
    return Values{next, now(query).unsqueeze(2).op("matmul", {sharedBy(query, next)}).squeeze(2)};
  };
  const Values results = translateLoop(node.builder, loop);
  const float scale = node.real("scale", 0);
  return {likeInput(results[1].moveAxis(0, 2) * (scale != 0 ? scale : usualScale(query)), node[0]),
          results[0]};
}

}  // namespace

OnnxConverters onnxAttentionConverters() {
  return {
      {"Attention", convertAttention},
      {"LinearAttention", convertLinearAttention},
      {"RotaryEmbedding", convertRotaryEmbedding},
      {"ai.onnx.preview.FlexAttention", convertFlexAttention},
      {"com.microsoft.LinearAttention", convertLinearAttention},
  };
}

}  // namespace hone
