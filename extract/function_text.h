#pragma once

#include "compiler/graph/graph.h"

namespace hone {

/// The fused function that canonicalText() printed with its scalars, or an Error: the text may come
/// from anywhere. It holds no weights, so linked constants are left undefined.
Graph parseFunction(std::string_view text);

}  // namespace hone
