#pragma once

#include "tuner/api/hone/hone.h"
#include "tuner/provider/host.h"

namespace hone::provider {

struct Options {
  /// Fails on a key or a value that the provider does not know.
  explicit Options(const OrtSessionOptions& session);

  bool hasBudget() const { return engine.maxError || engine.maxDivergence; }

  v1::EngineOptions engine;
  bool writesContext = false;  ///< The session writes an EPContext model,
  bool embedsContext = false;  ///< with the packages inside it,
  std::string contextPath;     ///< and here, unless beside the model.
};

}  // namespace hone::provider
