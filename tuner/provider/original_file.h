#pragma once

#include "tuner/provider/options.h"

namespace hone::provider {

/// An engine for the file that a whole graph was read from, if that is sure to be the same model.
/// Records and plans are for the file, and not for what ONNX Runtime has made of it.
std::optional<v1::Engine> engineOfOriginalFile(const Ort::ConstGraph& graph,
                                               const Ort::ConstNode& fused, const Options& options);

}  // namespace hone::provider
