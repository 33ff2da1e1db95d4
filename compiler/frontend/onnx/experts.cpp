// ONNX Runtime's mixtures of experts. Each token becomes a row for each expert that it chooses, and
// a row reads that expert's weights alone.

#include <cmath>
#include <numeric>

#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/ordering.h"
#include "compiler/frontend/onnx/block_quantized.h"
#include "compiler/frontend/onnx/node.h"
#include "compiler/ops/block_weights.h"

namespace hone {
namespace {

class MixtureOfExperts {
 public:
  MixtureOfExperts(OnnxNode& node, bool isQuantized) : node_(node), isQuantized_(isQuantized) {}

  Value convert() {
    require(!node_.flag("use_sparse_mixer"), ErrorKind::Unsupported,
            "use_sparse_mixer is not supported");
    if (isQuantized_) {
      node_.choice("quant_type", {"int"});
      require(node_.integer("weights_prepacked", -1) != 1, ErrorKind::Unsupported,
              "weights that are packed for a GPU are not supported");
      node_.ignore("accuracy_level");  // It allows less exact arithmetic, and asks for none.
    }
    const Value x = node_[0];
    const Dim hidden = x.dim(-1);
    const Value tokens = x.reshape({-1, hidden});
    const Value shares = route(tokens.dim(0));
    const Value rows = tokens.stretch(0, shares.extent(1));
    const Value results = layer(Down, activate(rows));
    require(results.dim(1) == hidden, "the experts give {} features, but the input has {}",
            print(results.dim(1)), print(hidden));
    return (results.reshape({shares.dim(0), shares.dim(1), hidden}) * shares.unsqueeze(2))
        .reduce("reduce_sum", {1})
        .reshape(x.dims());
  }

 private:
  enum Layer : uint8_t { Gate, Down, Up };

  /// Chooses the experts, and returns their shares as `[token, choice]`.
  Value route(const Dim& tokens) {
    constexpr int kMixingWeights = 14;
    const Value logits = node_[1];
    require(logits.rank() == 2, "the router gives {}, but must give a row for each token",
            print(logits.dims()));
    node_.builder.requireEqual(logits.dim(0), tokens);
    experts_ = logits.extent(1);
    const int64_t many = node_.integer("k", 1);
    require(many > 0 && many <= experts_, "k is {}, but there are {} experts", many, experts_);
    // Of equal experts, ONNX Runtime takes the last.
    const Values best = topK(logits.sliceWithin(0, 0, tokens).reversed(1), 1, many, true);
    const Value chosen = static_cast<double>(experts_ - 1) - best[1];
    chosen_ = chosen.reshape({-1});
    const auto ofChosen = [&](const Value& all) {
      return all.op("gather_elements", {chosen}, {{"axis", {1}}});
    };
    const bool normalizes = node_.flag("normalize_routing_weights");
    if (isQuantized_ && node_.has(kMixingWeights)) {
      const Value shares = ofChosen(node_[kMixingWeights]);
      const Value total = shares.reduce("reduce_sum", {1});
      return normalizes ? select(equal(total, 0.0), 0.0, shares / total) : shares;
    }
    // QMoE normalizes them whatever the attribute says.
    return normalizes || isQuantized_ ? softmax(best[0], {1}) : ofChosen(softmax(logits, {1}));
  }

  int weightsOf(Layer which) const { return 2 + which * (isQuantized_ ? 3 : 2); }

  Value layer(Layer which, const Value& rows) {
    const Value weights = node_[weightsOf(which)];
    require(weights.rank() == 3 && weights.extent(0) == experts_,
            "weights {} are not those of {} experts", print(weights.dims()), experts_);
    const Value product = isQuantized_
                              ? multiplyQuantized(which, rows)
                              : rows.op("expert_matmul", {weights.transpose({0, 2, 1}), chosen_});
    const int bias = weightsOf(which) + (isQuantized_ ? 2 : 1);
    return node_.has(bias) ? product + node_[bias].gather(0, chosen_) : product;
  }

  Value multiplyQuantized(Layer which, const Value& rows) {
    constexpr int kFirstZeros = 11;
    const int64_t bits = node_.integer(fmt::format("fc{}_expert_weight_bits", which + 1),
                                       node_.integer("expert_weight_bits", 4));
    const Value packed = node_[weightsOf(which)];
    const int64_t columns = packed.extent(1);
    const int64_t depth = rows.extent(1);
    const Value numbers = unpackedBits(packed, bits).reshape({experts_ * columns, -1});
    BlockWeights weights{numbers, node_[weightsOf(which) + 1].reshape({numbers.dim(0), -1}),
                         numbers.like(1 << (bits - 1))};
    const int64_t blocks = weights.scales.extent(1);
    weights.block = node_.integer("block_size", 0);
    const bool isByColumn = blocks == 1;
    if (node_.has(kFirstZeros + which)) {
      const Value zeros = unpackedBits(node_[kFirstZeros + which], bits);
      weights.zeros =
          zeros.slice(-1, 0, zeros.rank() == 2 ? columns : blocks).reshape({-1, blocks});
    }
    require(numbers.extent(1) == depth && numbers.isKnown() && weights.zeros.isKnown() &&
                (isByColumn || (isPackableBlock(weights.block) && blocks * weights.block == depth)),
            "weights {} of {} bits must be constants, and fit {} features in {} blocks",
            print(packed.dims()), bits, depth, blocks);
    if (isByColumn) {
      constexpr int64_t kLongBlock = 256;
      constexpr int64_t kShortBlock = 32;
      weights.block = std::max(std::gcd(depth, kLongBlock), kShortBlock);
      for (Value* each : {&weights.scales, &weights.zeros}) {
        if (each->rank() > 0) *each = each->stretch(1, ceilDiv(depth, weights.block));
      }
    }
    return multiplyByExpertBlocks(rows, weights, experts_, chosen_);
  }

  Value activate(const Value& rows) {
    const std::string kind =
        node_.choice("activation_type", {"relu", "gelu", "silu", "identity", "swiglu"});
    const int64_t fusion = node_.integer("swiglu_fusion", 0);
    const double alpha = node_.real("activation_alpha", 1);
    const double beta = node_.real("activation_beta", 0);
    const double limit = node_.real("swiglu_limit", HUGE_VALF);
    require(!node_.flag("swiglu_limit_after_activation"), ErrorKind::Unsupported,
            "swiglu_limit_after_activation is not supported");
    Value gate = layer(Gate, rows);
    Value up = node_.has(weightsOf(Up)) ? layer(Up, rows) : Value();
    if (kind != "swiglu") {
      if (kind == "relu") gate = gate.op("relu");
      if (kind == "gelu") gate = geluByTanh(gate);
      if (kind == "silu") gate = gate * gate.op("sigmoid");
      return up ? gate * up : gate;
    }
    if (!up) {
      // Exports from before swiglu_fusion interleave the two, and leave it at 0.
      const int64_t step = fusion == 2 ? 1 : 2;
      const int64_t half = gate.extent(1) / 2;
      up = gate.slice(1, step == 1 ? half : 1, half, step);
      gate = gate.slice(1, 0, half, step);
    }
    gate = minimum(gate, limit);
    return gate * (gate * alpha).op("sigmoid") * (clamp(up, -limit, limit) + beta);
  }

  OnnxNode& node_;
  bool isQuantized_;
  int64_t experts_ = 0;
  Value chosen_;  ///< The expert of each row.
};

}  // namespace

OnnxConverters onnxExpertConverters() {
  return {
      {"com.microsoft.MoE", [](OnnxNode& node) { return MixtureOfExperts(node, false).convert(); }},
      {"com.microsoft.QMoE", [](OnnxNode& node) { return MixtureOfExperts(node, true).convert(); }},
  };
}

}  // namespace hone
