#include "compiler/frontend/onnx/parts.h"

#include "compiler/frontend/onnx/walker.h"

namespace hone {
namespace {

/// A hand-over takes about as long as a few small operators.
constexpr int kFewestNodesOfPart = 8;

/// In nodes. A product or a convolution repays a hand-over by itself.
int worthOf(const onnx::NodeProto& node) {
  static const std::vector<std::string> kProducts =
      split("MatMul Gemm Conv Attention Einsum LSTM GRU RNN MoE", " ");
  const auto isInType = [&](const std::string& word) {
    return node.op_type().find(word) != std::string::npos;
  };
  int worth = std::ranges::any_of(kProducts, isInType) ? kFewestNodesOfPart : 1;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    for (const onnx::NodeProto& nested : attribute.g().node()) worth += worthOf(nested);
  }
  return std::min(worth, kFewestNodesOfPart);
}

class Partitioner {
 public:
  Partitioner(const onnx::GraphProto& graph, std::vector<std::string>& refusals)
      : graph_(graph), refusals_(refusals), readers_(graph.node_size()) {
    std::unordered_set<std::string_view> tensors;
    for (const auto* values : {&graph.input(), &graph.output(), &graph.value_info()}) {
      for (const onnx::ValueInfoProto& value : *values) {
        if (value.type().has_tensor_type()) tensors.insert(value.name());
      }
    }
    for (const onnx::TensorProto& constant : graph.initializer()) tensors.insert(constant.name());
    std::unordered_map<std::string_view, int> producers;
    const auto addRead = [&](const std::string& name, int reader) {
      const int producer = producers.contains(name) ? producers.at(name) : kHost;
      if (producer != kHost && reader != kHost) readers_[producer].push_back(reader);
      if (!name.empty() && !tensors.contains(name)) unpassable_.emplace_back(producer, reader);
    };
    for (int i = 0; i < graph.node_size(); ++i) {
      std::vector<const std::string*> reads;
      collectReads(graph.node(i), reads);
      for (const std::string* name : reads) addRead(*name, i);
      for (const std::string& name : graph.node(i).output()) {
        if (!name.empty()) producers[name] = i;
      }
    }
    for (const onnx::ValueInfoProto& output : graph.output()) addRead(output.name(), kHost);
  }

  std::vector<std::vector<int>> run() {
    do {
      assignStages();
    } while (refuseCutValues());
    std::map<int, std::vector<int>> byStage;
    for (int i = 0; i < graph_.node_size(); ++i) {
      if (isTaken(i)) byStage[stages_[i]].push_back(i);
    }
    std::vector<std::vector<int>> parts;
    for (auto& [stage, nodes] : byStage) {
      int worth = 0;
      for (const int node : nodes) worth += worthOf(graph_.node(node));
      if (worth >= kFewestNodesOfPart) {
        parts.push_back(std::move(nodes));
        continue;
      }
      for (const int node : nodes) refusals_[node] = "its part is too small to repay a hand-over";
    }
    return parts;
  }

 private:
  /// In place of a node, for an input or an output of the graph.
  static constexpr int kHost = -1;

  bool isTaken(int node) const { return node != kHost && refusals_[node].empty(); }

  /// A node's stage is the most hand-overs from the host on any way from it to the end. So each
  /// node runs as late as it can, and the arithmetic of a shape stays with what needs it.
  void assignStages() {
    stages_.assign(graph_.node_size(), 0);
    for (int node = graph_.node_size() - 1; node >= 0; --node) {
      for (const int reader : readers_[node]) {
        const int handOvers = !isTaken(node) && isTaken(reader) ? 1 : 0;
        stages_[node] = std::max(stages_[node], stages_[reader] + handOvers);
      }
    }
  }

  /// Leaves to the host both ends of each value that is no tensor, and would leave its part.
  bool refuseCutValues() {
    bool hasRefused = false;
    for (const auto& [producer, reader] : unpassable_) {
      if (isTaken(producer) && isTaken(reader) && stages_[producer] == stages_[reader]) continue;
      for (const int node : {producer, reader}) {
        if (!isTaken(node)) continue;
        refusals_[node] = "it would hand over a value that is no tensor";
        hasRefused = true;
      }
    }
    return hasRefused;
  }

  const onnx::GraphProto& graph_;
  std::vector<std::string>& refusals_;
  std::vector<std::vector<int>> readers_;
  std::vector<std::pair<int, int>> unpassable_;  ///< The producer and a reader of each such value.
  std::vector<int> stages_;
};

}  // namespace

std::vector<std::vector<int>> partsOf(const onnx::GraphProto& graph,
                                      std::vector<std::string>& refusals) {
  return Partitioner(graph, refusals).run();
}

}  // namespace hone
