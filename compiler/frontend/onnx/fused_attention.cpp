// The attention operators of ONNX Runtime's own domain.

#include "compiler/frontend/onnx/fused_attention.h"

#include <limits>

#include "compiler/frontend/compose/attention.h"
#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/shapes.h"

namespace hone {

float statedScale(OnnxNode& node, const Value& query) {
  const float scale = node.real("scale", 0);
  return scale != 0 ? scale : usualScale(query);
}

Value rotateAt(const Value& x, Value positions, const Value& cosines, const Value& sines,
               int64_t half, bool isInterleaved) {
  Builder& builder = x.builder();
  positions = positions.cast(DType::Int64);
  if (positions.isSingle()) positions = positions.reshape({1, 1}) + builder.iota(x.dim(2));
  builder.checkIndices(positions, {cosines.dim(0)}, Negatives::Refused);
  return rotate(x, cosines.gather(0, positions), sines.gather(0, positions), half, isInterleaved);
}

namespace {

/// Which keys count, from the lengths of a batch, from its ends and then its starts, or from a
/// mask.
Value visibleKeys(const Value& mask, const Value& keys) {
  if (mask.rank() == 2) return less(0.0, mask).unsqueeze(1).unsqueeze(1);
  if (mask.rank() == 3) return less(0.0, mask).unsqueeze(1);
  require(mask.rank() == 1, "a mask has 1 to 3 axes, not {}", mask.rank());
  const Dim batch = keys.dim(0);
  const Value key = mask.builder().iota(keys.dim(2), mask.dtype());
  const Value isBeforeEnd = less(key, mask.slice(0, 0, batch).along(0, 4));
  if (mask.dim(0) != 2 * batch) {
    // The longest form goes on with offsets, which only a GPU reads.
    if (mask.dim(0) != 3 * batch + 2) mask.builder().requireEqual(mask.dim(0), batch);
    return isBeforeEnd;
  }
  return minimum(isBeforeEnd, lessEqual(mask.slice(0, batch, batch).along(0, 4), key));
}

/// Gives `[batch, position, all features]`. The first `past` keys are from earlier runs.
Value attend(OnnxNode& node, Heads heads, const Dim& past, const Value& mask, const Value& bias) {
  const Value isVisible = mask ? visibleKeys(mask, heads.keys) : Value();
  if (mask && mask.rank() == 1) {
    for (Value* x : {&heads.keys, &heads.values})
      *x = withFinitePadding(*x, isVisible.squeeze(1).squeeze(1));
  }
  Value scores = scoresOf(heads.query, heads.keys, statedScale(node, heads.query));
  if (bias) scores = scores + bias;
  const float hidden = node.real("mask_filter_value", -10000);
  if (mask) scores = scores + select(isVisible, scores.like(0), hidden);
  if (node.flag("unidirectional")) {
    Builder& builder = node.builder;
    const Value query = builder.iota(scores.dim(2)).unsqueeze(1);
    Value own = query + builder.extent(past);
    // Where there are more new keys than queries, the last query sees them all.
    if (past + scores.dim(2) != scores.dim(3))
      own = select(equal(query, builder.extent(scores.dim(2) - 1)), builder.extent(scores.dim(3)),
                   own);
    scores = select(lessEqual(builder.iota(scores.dim(3)), own), scores,
                    std::numeric_limits<float>::lowest());
  }
  const Value y = softmax(scores, {-1}).op("matmul", {heads.values});
  return y.moveAxis(1, 2).reshape({y.dim(0), y.dim(2), -1});
}

/// `project` gives some columns of the joint projection.
Values attendToItself(OnnxNode& node, const std::function<Value(const Dim&, const Dim&)>& project,
                      const Value& mask, const Value& past, const Value& bias) {
  require(!node.flag("do_rotary") && !node.flag("past_present_share_buffer"),
          ErrorKind::Unsupported,
          "do_rotary and past_present_share_buffer are not supported; export it without them");
  node.ignore("rotary_embedding_dim");
  const auto many = node.required<int64_t>("num_heads");
  const Shape widths =
      node.attribute<Shape>("qkv_hidden_sizes").value_or(Shape(3, node[1].extent(1) / 3));
  require(widths.size() == 3, "qkv_hidden_sizes needs 3 values");
  checkShape({widths[0] + widths[1] + widths[2]});
  Heads heads{byHeads(project(0, widths[0]), many), byHeads(project(widths[0], widths[1]), many),
              byHeads(project(widths[0] + widths[1], widths[2]), many)};
  if (past) {
    heads.keys = concat({past.slice(0, 0, 1).squeeze(0), heads.keys}, 2);
    heads.values = concat({past.slice(0, 1, 1).squeeze(0), heads.values}, 2);
  }
  if (mask && mask.rank() == 1)
    node.builder.checkAll(lessEqual(0.0, mask.slice(0, 0, node[0].dim(0))), "a length is negative");
  Values results{attend(node, heads, past ? past.dim(3) : 0, mask, bias)};
  if (node.outputCount > 1) results.push_back(stack({heads.keys, heads.values}, 0));
  return results;
}

Values convertFusedAttention(OnnxNode& node) {
  const auto project = [&](const Dim& first, const Dim& width) {
    const Value y = node[0].op("matmul", {node[1].slice(1, first, width)});
    return node.has(2) ? y + node[2].slice(0, first, width) : y;
  };
  return attendToItself(node, project, node.optional(3), node.optional(4), node.optional(5));
}

Values convertQuantizedAttention(OnnxNode& node) {
  enum : uint8_t { kInputScale = 3, kWeightScale, kMask, kInputZero, kWeightZero, kPast };
  const auto zeroOf = [&](int position, int of) {
    return node.has(position) ? node[position] : node[of].like(0);
  };
  const Value x =
      node[0].op("dequantize", {node[kInputScale].reshape({}), zeroOf(kInputZero, 0).reshape({})});
  const auto project = [&](const Dim& first, const Dim& width) {
    const auto part = [&](const Value& all) {
      return all.isSingle() ? all.reshape({}) : all.slice(-1, first, width);
    };
    const Value weights =
        part(node[1]).op("dequantize", {part(node[kWeightScale]), part(zeroOf(kWeightZero, 1))});
    return x.op("matmul", {weights}) + part(node[2]);
  };
  return attendToItself(node, project, node.optional(kMask), node.optional(kPast), {});
}

Values convertMultiHeadAttention(OnnxNode& node) {
  enum : uint8_t { kBias = 3, kMask, kAddedScores, kPastKeys, kPastValues };
  const auto many = node.required<int64_t>("num_heads");
  Dim biased = 0;
  const auto part = [&](int position) {
    // A packed operand is `[batch, position, head, part, feature]`.
    const int holder = node[0].rank() == 5 ? 0 : position > 0 && node[1].rank() == 5 ? 1 : position;
    const bool isPacked = node[holder].rank() == 5;
    const Value x = isPacked ? node[holder].slice(3, position - holder, 1).squeeze(3).moveAxis(2, 1)
                             : byHeads(node[holder], many);
    const Dim width = x.dim(1) * x.dim(3);
    const Dim first = std::exchange(biased, biased + width);
    // Keys and values that come by heads are from a cache, and have their bias.
    if (!node.has(kBias) || node[holder].rank() == 4) return x;
    return x + node[kBias].slice(0, first, width).reshape({x.dim(1), 1, x.dim(3)});
  };
  Heads heads{part(0), part(1), part(2)};
  if (node.has(kPastKeys)) {
    heads.keys = concat({node[kPastKeys], heads.keys}, 2);
    heads.values = concat({node[kPastValues], heads.values}, 2);
  }
  return {attend(node, heads, node.has(kPastKeys) ? node[kPastKeys].dim(2) : 0,
                 node.optional(kMask), node.optional(kAddedScores)),
          heads.keys, heads.values};
}

Value convertFusedRotation(OnnxNode& node) {
  node.ignore("scale");
  require(!node.flag("is_packed_batching"), ErrorKind::Unsupported,
          "packed batches are not supported");
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  const int64_t half = stated != 0 ? stated / 2 : node[2].extent(-1);
  int64_t many = node.integer("num_heads", 0);
  if (many == 0 && node[0].rank() == 3) many = node[0].extent(2) / std::max<int64_t>(2 * half, 1);
  return likeInput(
      rotateAt(byHeads(node[0], many), node[1], node[2], node[3], half, node.flag("interleaved")),
      node[0]);
}

}  // namespace

OnnxConverters onnxFusedAttentionConverters() {
  return {
      {"com.microsoft.Attention", convertFusedAttention},
      {"com.microsoft.GroupQueryAttention", convertGroupQueryAttention},
      {"com.microsoft.MultiHeadAttention", convertMultiHeadAttention},
      {"com.microsoft.QAttention", convertQuantizedAttention},
      {"com.microsoft.RotaryEmbedding", convertFusedRotation},
  };
}

}  // namespace hone
