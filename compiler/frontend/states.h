#pragma once

#include "compiler/graph/ir_module.h"

namespace hone {

/// Ties the outputs and inputs that each `OUTPUT=INPUT` names. A `*` stands for the same text in
/// both. Where an output only extends its input, that becomes a cache, which grows in place.
void tieStates(IrModule& module, const std::vector<std::string>& patterns);

}  // namespace hone
