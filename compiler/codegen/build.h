#pragma once

#include <functional>
#include <string>

#include "compiler/graph/ir_module.h"
#include "compiler/passes/pass_context.h"
#include "compiler/schedule/trace.h"
#include "compiler/target/target.h"

namespace hone {

/// The schedule for one fused function. It is asked once for each distinct function.
using TraceSource = std::function<Trace(const Graph& function)>;

enum class PackageFormat : uint8_t { SharedLibrary, ModelLibrary };

struct BuildOptions {
  std::string moduleName = "default";
  PackageFormat format = PackageFormat::SharedLibrary;
  std::string tasks = "[]";  ///< For the manifest.
};

struct BuiltPackage {
  std::vector<std::string> members;  ///< Paths within the folder.
  RuntimeModule host;                ///< hone's own kernels.
};

/// Fails unless `name` can stand in the C names of a library.
void checkModuleName(const std::string& name);

/// Writes the members of a package into `folder`, for a module that prepare() made with `context`.
BuiltPackage buildModel(const IrModule& module, const PassContext& context, const Target& target,
                        const TraceSource& traceFor, const BuildOptions& options,
                        const std::string& folder);

/// The operators of a fused function, the heavy one first, such as `conv+add+relu`. Views go
/// unnamed beside others.
/// A chain is named by its heavy operators, such as `conv>conv`.
std::string describeFunction(const Graph& function);

}  // namespace hone
