#pragma once

#include <optional>

#include "compiler/support/tensor.h"

namespace hone::cli {

/// What a model gives without its package.
struct ReferenceRun {
  std::string engine;
  std::vector<Tensor> outputs;
  double seconds = 0;
};

struct ReferenceRequest {
  std::string model;
  bool isTflite = false;
  std::vector<std::pair<std::string, Tensor>> inputs;
  std::vector<std::string> outputs;
  int threads = 1;
};

/// By ONNX Runtime or LiteRT, in a Python of their own. Nothing if that is not installed. Fails if
/// it refuses the model or the inputs.
std::optional<ReferenceRun> runInItsRuntime(const ReferenceRequest& request);

}  // namespace hone::cli
