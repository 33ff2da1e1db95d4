#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/shapes.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

/// `[batch, head, position, feature]`, from that or from `[batch, position, all features]`.
Value byHeads(const Value& x, int64_t heads) {
  if (x.rank() == 4) return x;
  require(x.rank() == 3 && heads > 0, "an input needs 4 axes, or 3 and a number of heads");
  return x.reshape({x.extent(0), x.extent(1), heads, -1}).moveAxis(2, 1);
}

Value likeInput(const Value& y, const Value& input) {
  return input.rank() == 4 ? y : y.moveAxis(1, 2).reshape({y.extent(0), y.extent(2), -1});
}

Value masked(OnnxNode& node, Value scores, int64_t past) {
  const Value key = node.builder.iota(scores.extent(-1));
  const auto only = [&](const Value& allowed) {
    scores = scores + select(allowed, scores.like(0), -HUGE_VAL);
  };
  if (node.has(3)) {
    const bool isBool = node[3].dtype() == DType::Bool;
    const Value given = isBool ? node[3] : node[3].cast(scores.dtype());
    const Value mask =
        given.pad(-1, 0, scores.extent(-1) - given.extent(-1), given.like(isBool ? 0 : -HUGE_VAL));
    if (isBool) only(mask);
    if (!isBool) scores = scores + mask;
  }
  if (node.flag("is_causal"))
    only(lessEqual(key,
                   node.builder.iota(scores.extent(-2)).unsqueeze(1) + static_cast<double>(past)));
  if (node.has(6)) only(less(key, node[6].along(0, 4)));
  return scores;
}

Values convertAttention(OnnxNode& node) {
  const Value query = byHeads(node[0], node.integer("q_num_heads", 0));
  const auto withPast = [&](int now, int past) {
    const Value current = byHeads(node[now], node.integer("kv_num_heads", 0));
    return node.has(past) ? concat({node[past], current}, 2) : current;
  };
  const Value keys = withPast(1, 4);
  const Value values = withPast(2, 5);
  const int64_t heads = query.extent(1);
  require(keys.extent(1) > 0 && heads % keys.extent(1) == 0,
          "{} query heads cannot share {} key heads", heads, keys.extent(1));
  const auto shared = [&](const Value& x) { return x.stretch(1, heads / keys.extent(1)); };
  const float scale = node.real("scale", 1 / std::sqrt(static_cast<float>(query.extent(3))));
  const Value raw = query.op("matmul", {shared(keys).moveAxis(2, 3)}) * scale;
  const float cap = node.real("softcap", 0);
  const Value capped = cap > 0 ? (raw / cap).op("tanh") * cap : raw;
  const Value scores = masked(node, capped, node.has(4) ? node[4].extent(2) : 0);
  const bool isPrecise =
      node.integer("softmax_precision", 0) == static_cast<int64_t>(DType::Float64);
  const Value weights =
      softmax(isPrecise ? scores.cast(DType::Float64) : scores, {-1}).cast(scores.dtype());
  const Values stages{capped, capped, scores, weights};
  const int64_t shown = node.integer("qk_matmul_output_mode", 0);
  require(shown >= 0 && shown < count(stages), "qk_matmul_output_mode is out of range");
  return {likeInput(weights.op("matmul", {shared(values)}), node[0]), keys, values, stages[shown]};
}

Value convertRotaryEmbedding(OnnxNode& node) {
  const Value x = byHeads(node[0], node.integer("num_heads", 0));
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  const int64_t half = (stated != 0 ? stated : x.extent(3)) / 2;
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
  const Value rotated =
      interleaved ? stack(turned, -1).reshape({x.extent(0), x.extent(1), x.extent(2), 2 * half})
                  : concat(turned, 3);
  return likeInput(concat({rotated, x.slice(3, 2 * half, x.extent(3) - 2 * half)}, 3), node[0]);
}

}  // namespace

OnnxConverters onnxAttentionConverters() {
  return {{"Attention", convertAttention}, {"RotaryEmbedding", convertRotaryEmbedding}};
}

}  // namespace hone
