#pragma once

#include <functional>
#include <string>

#include "compiler/graph/graph.h"
#include "compiler/passes/pass_context.h"
#include "compiler/schedule/trace.h"
#include "compiler/target/target.h"

namespace hone {

/// The schedule for one fused function. It is asked once for each distinct function.
using TraceSource = std::function<Trace(const Graph& function)>;

/// Fails unless `name` can stand in the C names of a library.
void checkModuleName(const std::string& name);

/// Writes the members of a package into `folder`, for a graph that prepare() made with `context`.
void buildModel(const Graph& fused, const PassContext& context, const Target& target,
                const TraceSource& traceFor, const std::string& moduleName,
                const std::string& folder);

/// The operators of a fused function, the heavy one first, such as `conv+add+relu`. Views go
/// unnamed beside others.
/// A chain is named by its heavy operators, such as `conv>conv`.
std::string describeFunction(const Graph& function);

}  // namespace hone
