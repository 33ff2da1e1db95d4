#pragma once

#include <mutex>

#include "tuner/api/engine_state.h"
#include "tuner/provider/host.h"

namespace hone::provider {

/// Runs one fused node on an engine. What only a run shows to be beyond hone goes to a session of
/// ONNX Runtime's own instead. Thread-safe.
class Part : public OrtNodeComputeInfo {
 public:
  /// The engine's ports have the names of the node's. It is started here.
  Part(v1::Engine engine, const Ort::ConstNode& fused, Caller caller);

  Engine& engine() const { return *engine_.state; }

 private:
  struct Fallback;

  void compute(const Ort::KernelContext& context);
  void runOnEngine(const Ort::KernelContext& context) const;
  void runOn(Fallback& fallback, const Ort::KernelContext& context) const;
  std::shared_ptr<Fallback> openFallback() const;
  void keep(std::shared_ptr<Fallback> fallback, const Error& cause);

  v1::Engine engine_;
  Caller caller_;
  std::vector<int> inputPositions_;       ///< Among the node's, of each input of the engine.
  std::vector<std::string> outputNames_;  ///< Of the node.
  std::mutex mutex_;
  std::shared_ptr<Fallback> fallback_;
};

}  // namespace hone::provider
