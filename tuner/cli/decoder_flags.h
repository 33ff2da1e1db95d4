#pragma once

#include "compiler/frontend/summary.h"

namespace hone::cli {

/// The flags that a language model with a cache needs, as Optimum and onnxruntime-genai export
/// those. Empty for any other model.
std::string flagsOfDecoder(const ModelSummary& model);

}  // namespace hone::cli
