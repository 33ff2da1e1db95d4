#pragma once

#include "tuner/provider/options.h"
#include "tuner/provider/part.h"

namespace hone::provider {

/// hone within one of ONNX Runtime's sessions.
class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions& session, const OrtLogger& logger);

 private:
  void claim(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo& support);
  void compile(std::span<const OrtGraph*> graphs, const OrtNode** fusedNodes,
               OrtNodeComputeInfo** computeInfos, OrtNode** contextNodes);
  v1::Engine engineFor(const Ort::ConstGraph& graph, const Ort::ConstNode& fused) const;

  Options options_;
  Caller caller_;
  std::string split_;  ///< Why hone runs only parts of the model. Empty if it runs all.
  int contextNodes_ = 0;
};

}  // namespace hone::provider
