#include "tuner/provider/provider.h"

#include "compiler/frontend/onnx/parts.h"
#include "compiler/support/text.h"
#include "tuner/provider/context_node.h"
#include "tuner/provider/graph_proto.h"
#include "tuner/provider/original_file.h"

namespace hone::provider {
namespace {

void fuse(const std::vector<const OrtNode*>& nodes, OrtEpGraphSupportInfo& support) {
  // Each part holds its own weights, so ONNX Runtime may free them.
  const OrtNodeFusionOptions options{ORT_API_VERSION, true};
  Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(&support, nodes.data(),
                                                                      nodes.size(), &options));
}

}  // namespace

Provider::Provider(const OrtSessionOptions& session, const OrtLogger& logger)
    : OrtEp{.ort_version_supported = ORT_API_VERSION},
      options_(session),
      caller_(callerFor(Ort::Logger(&logger))) {
  GetName = [](const OrtEp*) noexcept { return kName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return statusOf([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), *support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fusedNodes, size_t parts,
               OrtNodeComputeInfo** computeInfos, OrtNode** contextNodes) noexcept {
    return statusOf([&] {
      static_cast<Provider*>(self)->compile({graphs, parts}, fusedNodes, computeInfos,
                                            contextNodes);
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** infos, size_t parts) noexcept {
    for (OrtNodeComputeInfo* info : std::span(infos, parts)) delete static_cast<Part*>(info);
  };
}

void Provider::claim(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo& support) {
  // A branch or a loop is taken whole, as a node of the graph around it.
  if (graph.GetParentNode() != nullptr) return;
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  if (std::ranges::any_of(nodes, isOwnContextNode)) {
    for (const Ort::ConstNode& node : nodes) {
      if (isOwnContextNode(node) && node.GetEpName().empty()) fuse({node}, support);
    }
    return;
  }
  const GraphModel model(graph, graph.GetInputs(), graph.GetOutputs());
  std::vector<std::string> refusals = refusalsOf(model.proto, model.dataPaths());
  for (int i = 0; i < count(nodes); ++i) {
    if (const std::string owner = nodes[i].GetEpName(); !owner.empty())
      refusals[i] = owner + " has taken it";
  }
  const std::vector<std::vector<int>> parts = partsOf(model.proto.graph(), refusals);
  split_.clear();
  for (int i = 0; i < count(nodes); ++i) {
    if (refusals[i].empty() || nodes[i].GetEpName() == kName) continue;
    const std::string sentence =
        fmt::format("node {} ({}) is left out: {}", quote(nodes[i].GetName()),
                    printable(nodes[i].GetOperatorType()), refusals[i]);
    caller_.listener.onNote(sentence);
    if (split_.empty()) split_ = sentence;
  }
  if (split_.empty() && contains(refusals, std::string(kName) + " has taken it"))
    split_ = "ONNX Runtime has expanded a function that hone lacks";
  for (const std::vector<int>& part : parts) {
    std::vector<const OrtNode*> own(part.size());
    std::ranges::transform(part, own.begin(), [&](int i) -> const OrtNode* { return nodes[i]; });
    fuse(own, support);
  }
}

v1::Engine Provider::engineFor(const Ort::ConstGraph& graph, const Ort::ConstNode& fused) const {
  if (const Ort::ConstNode first = graph.GetNodes().at(0); isOwnContextNode(first)) {
    const std::string path = graph.GetModelPath();
    return engineOfContextNode(first, path.empty() ? options_.contextPath : path);
  }
  require(split_.empty() || !options_.hasBudget(),
          "an error budget holds for a whole model, but hone can run only parts of this one, since "
          "{}. Leave the budget out, or cut that node off the model",
          split_);
  if (split_.empty()) {
    if (std::optional<v1::Engine> engine = engineOfOriginalFile(graph, fused, options_))
      return *engine;
  }
  const GraphModel model(graph, fused.GetInputs(), fused.GetOutputs());
  return v1::unstartedEngine(fused.GetName(), model.files(), options_.engine, {}, split_.empty());
}

void Provider::compile(std::span<const OrtGraph*> graphs, const OrtNode** fusedNodes,
                       OrtNodeComputeInfo** computeInfos, OrtNode** contextNodes) {
  // Nothing is handed over until nothing more can fail.
  std::vector<std::unique_ptr<Part>> parts;
  std::vector<Ort::Node> contexts;
  for (int i = 0; i < count(graphs); ++i) {
    const Ort::ConstGraph graph(graphs[i]);
    const Ort::ConstNode fused(fusedNodes[i]);
    parts.push_back(std::make_unique<Part>(engineFor(graph, fused), fused, caller_));
    if (options_.writesContext)
      contexts.push_back(contextNodeOf(*parts[i], fused, contextNodes_++, graph.GetModelPath(),
                                       options_, caller_));
  }
  for (int i = 0; i < count(parts); ++i) computeInfos[i] = parts[i].release();
  for (int i = 0; i < count(contexts); ++i) contextNodes[i] = contexts[i].release();
}

}  // namespace hone::provider
