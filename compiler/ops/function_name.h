#pragma once

#include <string>

#include "compiler/graph/graph.h"

namespace hone {

/// The operators of a fused function, the heavy one first, such as `conv+add+relu`. Views go
/// unnamed beside others. A chain is named by its heavy operators, such as `conv>conv`.
std::string describeFunction(const Graph& function);

}  // namespace hone
