// An EPContext node holds a package, or names one beside its model.
#pragma once

#include "tuner/provider/options.h"
#include "tuner/provider/part.h"

namespace hone::provider {

bool isOwnContextNode(const Ort::ConstNode& node);

v1::Engine engineOfContextNode(const Ort::ConstNode& node, const std::string& modelPath);

/// Builds the package of a fused node. `number` tells the parts of a model apart.
Ort::Node contextNodeOf(const Part& part, const Ort::ConstNode& fused, int number,
                        const std::string& modelPath, const Options& options, const Caller& caller);

}  // namespace hone::provider
