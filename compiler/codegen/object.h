#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/kernel_cache.h"
#include "compiler/loops/kernel.h"
#include "compiler/target/target.h"

namespace hone {

/// Rises whenever the same trace would give code of another speed, or the default schedules, which
/// speed-ups refer to, change. Records carry it.
constexpr int kCodegenVersion = 3;

struct CompiledPhase {
  std::string symbol;
  Dim jobs = 1;
};

/// A kernel as a relocatable object file, with what it takes to call it.
struct CompiledKernel {
  std::string object;
  std::vector<CompiledPhase> phases;
  int64_t sharedBytes = 0;
  int64_t privateBytes = 0;
  std::string source;  ///< For the c target.
  Dims extents;        ///< If there are any, its last argument holds their values.
  std::vector<std::string_view> features;  ///< Those of its micro-kernels.
};

/// Tuning and compiling both get their machine code here. Symbols start with `name`. Thread-safe.
CompiledKernel compileKernel(const Kernel& kernel, const Target& target, const std::string& name);

/// The same for LLVM, unless the cache has that code. Symbols are `prefix` and a hash of the code.
CompiledKernel compileKernel(const Kernel& kernel, const Target& target, const std::string& prefix,
                             const KernelCache& cache);

/// With the numbers of one run in place of its formulas.
CompiledKernel atPoint(CompiledKernel kernel, const Point& point);

/// All of that but the object.
CompiledKernel describeKernel(const Kernel& kernel, const Target& target, const std::string& name);

/// The LLVM IR of the same code, after its passes. Fails for the c target.
std::string llvmTextOf(const Kernel& kernel, const Target& target);

/// The assembly text of the same code.
std::string assemblyOf(const Kernel& kernel, const Target& target);

}  // namespace hone
