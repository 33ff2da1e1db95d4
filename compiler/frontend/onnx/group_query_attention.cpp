// ONNX Runtime's attention for decoders, which also rotates, and keeps the cache.

#include <limits>

#include "compiler/frontend/compose/attention.h"
#include "compiler/frontend/compose/extents.h"
#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/shapes.h"
#include "compiler/frontend/onnx/fused_attention.h"

namespace hone {
namespace {

/// In a first prompt, each sequence may be padded on the right. Later, the queries are the last of
/// a sequence's valid positions. There are as many new keys as queries, or else none: a layer may
/// share the cache of another.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(OnnxNode& node) : node_(node), builder_(node.builder) {}

  Values convert() {
    requirePlainCache();
    Heads heads = newHeads();
    queries_ = heads.query.dim(2);
    newKeys_ = heads.keys.dim(2);
    locateNewRows(heads.query.dim(0));
    applyRotation(heads);
    if (queries_ != 1 && newKeys_ != 0)
      heads.values =
          withFinitePadding(heads.values, less(builder_.iota(newKeys_), valid_.reshape({-1, 1})));
    const Value keys = withPast(node_.optional(kPastKeys), heads.keys);
    const Value values = withPast(node_.optional(kPastValues), heads.values);
    return {likeInput(attend(heads.query, keys, values), node_[0]), keys, values};
  }

 private:
  enum Input : uint8_t {
    kPastKeys = 3,
    kPastValues,
    kLastPositions,
    kTotalLength,
    kCosines,
    kSines,
    kPositions,
    kAddedScores,
    kSinks,
  };

  void requirePlainCache() {
    node_.choice("k_quant_type", {"NONE"});
    node_.choice("v_quant_type", {"NONE"});
    node_.ignore("qk_norm_epsilon");  // It counts only with inputs that are refused.
    for (const char* name : {"qk_output", "kv_cache_bit_width", "sliding_window_cache"})
      require(node_.integer(name, 0) == 0, ErrorKind::Unsupported, "{} is not supported", name);
  }

  Heads newHeads() {
    const auto many = node_.required<int64_t>("num_heads");
    const auto shared = node_.required<int64_t>("kv_num_heads");
    checkShape({many, shared});
    if (!node_.has(1)) {
      const Values parts =
          splitInto(byHeads(node_[0], many + 2 * shared), 1, {many, shared, shared});
      return {parts[0], parts[1], parts[2]};
    }
    Heads heads{byHeads(node_[0], many), byHeads(node_[1], shared), byHeads(node_[2], shared)};
    const Dim queries = heads.query.dim(2);
    const Dim keys = isAtMost(1, heads.keys.dim(2)) ? queries : heads.keys.dim(2);
    builder_.requireAtMost(keys, queries);
    builder_.requireAtMost(keys * (queries - keys), 0);
    for (Value* x : {&heads.keys, &heads.values}) {
      builder_.requireEqual(x->dim(2), keys);
      *x = x->sliceWithin(2, 0, keys);
    }
    return heads;
  }

  /// The past is either just as long as it is used, or a buffer with room for the new rows.
  void locateNewRows(const Dim& batch) {
    const Dim past = node_.has(kPastKeys) ? node_[kPastKeys].dim(2) : 0;
    const Value total = node_[kTotalLength].reshape({}).cast(DType::Int64);
    const std::optional<Dims> formula = total.formulas();
    if (!formula) {
      length_ = extentOf(maximum(total, builder_.extent(past)), (past + newKeys_).capacity());
    } else if (builder_.isLikelyAtMost(formula->front(), past)) {
      length_ = past;
      builder_.requireAtMost(formula->front(), length_);
    } else {
      length_ = past + newKeys_;
      builder_.requireEqual(formula->front(), length_);
    }
    const Value queries = builder_.extent(queries_);
    isFirst_ = equal(total, queries);
    valid_ = node_[kLastPositions].cast(DType::Int64).along(0, 4) + 1;
    before_ = select(isFirst_, 0.0, valid_ - queries);
    builder_.checkIndices(node_[kLastPositions], {length_}, Negatives::Refused);
    const Value isWhole = maximum(lessEqual(total, builder_.extent(past)),
                                  equal(total, builder_.extent(past + newKeys_)));
    builder_.checkAll(
        minimum(minimum(isWhole, lessEqual(maximum(builder_.extent(newKeys_), 1), total)),
                lessEqual(0.0, before_)),
        "seqlens_k or total_sequence_length does not fit the past and the new rows");
    appends_ = newKeys_ == queries_ && length_ == past + newKeys_ && (batch == 1 || past == 0);
    if (!appends_) return;
    if (past != 0)
      builder_.requireAtRunTime(
          equal(before_, builder_.extent(past)),
          "seqlens_k leaves part of the cache unused; pass a mask without padding");
    before_ = builder_.extent(past).reshape({1, 1, 1, 1});
  }

  /// As `[batch, query]`. A first prompt counts on from the first of the given ones.
  Value positionsOf(const Dim& batch) const {
    const Value steps = builder_.iota(queries_);
    if (!node_.has(kPositions)) return before_.reshape({-1, 1}) + steps;
    const Value given = node_[kPositions].cast(DType::Int64).reshape({-1});
    const Value counted = given.slice(0, 0, 1).reshape({1, 1}) + steps;
    if (given.isSingle()) return counted;
    return select(isFirst_, counted,
                  given.slice(0, 0, batch * queries_).reshape({batch, queries_}));
  }

  void applyRotation(Heads& heads) {
    const bool isInterleaved = node_.flag("rotary_interleaved");
    if (!node_.flag("do_rotary")) return;
    const Value positions = positionsOf(heads.query.dim(0));
    for (Value* x : {&heads.query, &heads.keys}) {
      if (x->dim(2) != 0)
        *x = rotateAt(*x, positions.sliceWithin(1, 0, x->dim(2)), node_[kCosines], node_[kSines],
                      node_[kCosines].extent(-1), isInterleaved);
    }
  }

  /// Rows beyond those that a sequence has are zeros.
  Value withPast(const Value& past, const Value& rows) const {
    if (appends_) return past ? concat({past, rows}, 2) : rows;
    const Value first = newKeys_ == queries_
                            ? before_
                            : select(equal(builder_.extent(newKeys_), 0.0), valid_, before_);
    const Value row = builder_.iota(length_).unsqueeze(1) - first;
    const Dims shape{rows.dim(0), rows.dim(1), length_, rows.dim(3)};
    const Value old =
        past ? past.pad(2, 0, length_ - past.dim(2), past.like(0)) : rows.like(0).broadcast(shape);
    if (newKeys_ == 0) return select(less(row, 0.0), old, 0.0);
    const Value some = newKeys_ == queries_ ? rows : rows.pad(2, 0, 1, rows.like(0));
    const Value written = some.op("gather_elements", {row.broadcast(shape)}, {{"axis", {2}}});
    return select(less(row, 0.0), old, select(less(row, builder_.extent(newKeys_)), written, 0.0));
  }

  /// `window` is negative for none.
  Value visibleKeys(int64_t window) {
    const Value key = builder_.iota(length_);
    const Value own = before_ + builder_.iota(queries_).unsqueeze(1);
    const Value isVisible =
        lessEqual(key, node_.flag("causal", true) ? minimum(own, valid_ - 1) : valid_ - 1);
    return window < 0
               ? isVisible
               : minimum(isVisible,
                         less(own - key, static_cast<double>(std::min(window, kMaxElements))));
  }

  Value addedScores() const {
    if (!node_.has(kAddedScores)) return {};
    const Value added = node_[kAddedScores];
    builder_.checkIndices(node_[kLastPositions], {added.dim(3)}, Negatives::Refused);
    return added.pad(3, 0, length_ - added.dim(3), added.like(0));
  }

  Value weightsOf(const Value& scores) {
    if (node_.integer("smooth_softmax", 0) != 1 && !node_.has(kSinks)) return softmax(scores, {-1});
    // A sink takes its share of the weight, and has no value.
    const Value sinks = (node_.has(kSinks) ? node_[kSinks].along(1, 4) : scores.like(0))
                            .broadcast({scores.dim(0), scores.dim(1), scores.dim(2), 1});
    return softmax(concat({scores, sinks}, 3), {-1}).sliceWithin(3, 0, length_);
  }

  Value attend(const Value& query, const Value& keys, const Value& values) {
    const int64_t window = node_.integer("local_window_size", -1);
    const Value isVisible = visibleKeys(window);
    const Value added = addedScores();
    Value scores =
        softlyCapped(scoresOf(query, keys, statedScale(node_, query)), node_.real("softcap", 0));
    if (added) scores = scores + added;
    const Value y =
        weightsOf(select(isVisible, scores, -HUGE_VAL)).op("matmul", {sharedBy(query, values)});
    if (!added && window < 0) return y;
    // A query that sees no key gives zeros.
    const Value best =
        select(isVisible, added ? added : scores.like(0), -HUGE_VAL).reduce("reduce_max", {-1});
    return select(lessEqual(best, std::numeric_limits<float>::lowest()), 0.0, y);
  }

  OnnxNode& node_;
  Builder& builder_;
  Dim queries_;
  Dim newKeys_;
  Dim length_;     ///< Of the keys that it gives.
  Value isFirst_;  ///< Whether the queries are all that there is.
  Value valid_;    ///< For each sequence, how many keys count,
  Value before_;   ///< and how many come before its queries.
  bool appends_ = false;
};

}  // namespace

Values convertGroupQueryAttention(OnnxNode& node) { return GroupQueryAttention(node).convert(); }

}  // namespace hone
