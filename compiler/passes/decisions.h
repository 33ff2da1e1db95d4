// Where an error in a float would be more than an error in the result.
#pragma once

#include <map>

#include "compiler/graph/ir_module.h"

namespace hone {

/// The calls of a fused model whose floats decide something, each with what that is: "a branch",
/// "an extent" or "an index". A rounding there could flip it, which no margin covers.
std::map<NodeId, std::string_view> decidingCalls(const IrModule& fused);

/// The last float32 nodes of `function` on the ways to its result, which is none itself.
std::vector<NodeId> lastFloatsIn(const Graph& function);

/// For each call on the way to an output that is no float, the last floats in it. A class is right
/// or wrong, but the scores that it is chosen from show how near it is to a change.
std::map<NodeId, std::vector<NodeId>> floatsBehindIntegers(const IrModule& fused);

}  // namespace hone
