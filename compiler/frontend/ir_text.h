#pragma once

#include "compiler/graph/ir_module.h"

namespace hone {

/// What print() wrote of a module. Every type is inferred again, and must be as the text says.
IrModule parseIr(std::string_view text);

/// The fused function that canonicalText() printed with its scalars. That text holds no weights, so
/// linked constants are left undefined.
Graph parseFunction(std::string_view text);

}  // namespace hone
