// The ways in which the calls of a fused graph can trade exactness for time.
#pragma once

#include "compiler/ops/precision.h"
#include "compiler/passes/narrow_caches.h"
#include "compiler/passes/pass_context.h"

namespace hone {

constexpr std::string_view kExactArithmetic = "float32";

struct Arithmetic {
  std::optional<NarrowFormat> format;  ///< Without one, only the functions are approximate.
  int64_t winogradTile = 1;
  bool isMixed = false;
  bool isForScores = false;  ///< The product of a softmax takes int16.
  int64_t terms = 1;         ///< The narrow products that stand for one.
  bool isUnpacked = false;   ///< Weights in blocks become plain narrow ones as the kernel runs.
  int64_t weightBits = 0;    ///< Unless it is 0, the weights are rounded into blocks.
  DType cacheType = DType::Float32;
};

struct ArithmeticOption : Arithmetic {
  std::string name;  ///< As "int8", "int16-winograd4" or "w4-int8".
  /// It still takes its operands in float32; an OptionCalls gives it those that it really reads.
  std::shared_ptr<const Graph> function;
};

/// A call that has a choice.
struct Layer {
  NodeId call = kNoNode;
  std::string site;                       ///< Its name in a plan.
  std::vector<ArithmeticOption> options;  ///< The exact one first. All have the same nodes.
  Tensor weights;                         ///< If an option has them in blocks.
  std::vector<NodeId> lookups;            ///< The calls that then read those blocks too.
};

/// In the order of the calls.
std::vector<Layer> layersOf(const Graph& fused);

/// Makes the calls of options, for a fused module that is being built.
class OptionCalls {
 public:
  OptionCalls(IrModule& fused, const PassContext& context)
      : caches(fused), graph_(fused.graph), context_(context) {}

  /// `call` is the layer's own with the option's function, or one of its lookups, and is not in the
  /// graph yet. The operands that it gains are.
  Node onStoredOperands(const Node& call, const Layer& layer, const ArithmeticOption& option);

  NarrowCaches caches;

 private:
  Graph& graph_;
  const PassContext& context_;
  std::map<std::pair<std::string, int64_t>, RoundedWeights> rounded_;
};

}  // namespace hone
