// Computes a model's first output, `[..., position, class]`, for its last position alone.
#pragma once

#include <set>

#include "compiler/graph/ir_module.h"
#include "compiler/passes/pass_context.h"

namespace hone {

/// The calls of a fused model that then take one position in place of all.
std::set<NodeId> callsForLastLogits(const IrModule& fused);

/// If the context asks for it.
void keepLastLogits(IrModule& fused, const PassContext& context);

}  // namespace hone
