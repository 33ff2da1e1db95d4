#pragma once

#include <functional>
#include <string>

#include "compiler/driver/build_config.h"
#include "compiler/executable/executable.h"
#include "compiler/package/package.h"
#include "compiler/schedule/trace.h"
#include "compiler/support/cache.h"

namespace hone {

/// The schedule for one bucket of a fused function. It is asked once for each, on each variant.
using TraceSource = std::function<Trace(const Graph& bucket, const Target& variant)>;

struct PackageOptions {
  std::string moduleName = "default";
  PackageFormat format = PackageFormat::SharedLibrary;
  std::string tasks = "[]";  ///< For the manifest.
  Instrumentation instrumentation;
  std::optional<Cache> cache;  ///< For the kernels that LLVM makes for executor graph.
};

struct BuiltPackage {
  Package package;
  RuntimeModule host;                 ///< hone's own kernels.
  std::vector<ExecutableCall> calls;  ///< Of the first variant, as in the manifest.
  int64_t constantBytes = 0;
  std::vector<StoredConstant> constants;
};

/// Fails unless `name` can stand in the C names of a library.
void checkModuleName(const std::string& name);

BuiltPackage buildModel(const PreparedModel& model, const TraceSource& traceFor,
                        const PackageOptions& options);

}  // namespace hone
