#include "tuner/job/memory_limit.h"

#include <map>

namespace hone {
namespace {

/// Of the size in float32, what the loaded weights may take. The rest is for workspaces and trials.
constexpr double kLoadedShare = 1.75;
/// A smaller model gets the room of one of this size.
constexpr double kLargeBytes = 2e9;

struct WeightSizes {
  explicit WeightSizes(const Graph& graph) {
    std::map<const char*, TensorType> types;
    collect(graph, types);
    for (const auto& [data, type] : types) {
      const auto bytes = static_cast<double>(type.bytes());
      stored += bytes;
      // Integers stand for a float in each byte at least.
      inFloat32 += bytes * sizeof(float) / (isFloat(type.dtype) ? info(type.dtype).bytes : 1);
    }
  }

  static void collect(const Graph& graph, std::map<const char*, TensorType>& types) {
    for (const Node& node : graph.nodes()) {
      if (node.isConstant()) types.try_emplace(node.data.data<char>(), node.type);
      if (node.function) collect(*node.function, types);
    }
  }

  double stored = 0;
  double inFloat32 = 0;
};

}  // namespace

bool isLargeModel(const Graph& fused) { return WeightSizes(fused).inFloat32 > kLargeBytes; }

int buildsBeside(const Graph& fused, const Graph& planned) {
  constexpr double kPlenty = 100;
  const WeightSizes own(fused);
  const double room = kLoadedShare * std::max(own.inFloat32, kLargeBytes) - own.stored;
  return static_cast<int>(std::min(room / (WeightSizes(planned).stored + 1), kPlenty));
}

}  // namespace hone
