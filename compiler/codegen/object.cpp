#include "compiler/codegen/object.h"

#include "compiler/codegen/c/c_compiler.h"
#include "compiler/codegen/c/c_source.h"
#include "compiler/codegen/llvm/generate.h"
#include "compiler/loops/micro_kernel.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

std::vector<std::string> phaseSymbols(const Kernel& kernel, const std::string& name) {
  std::vector<std::string> symbols(kernel.phases.size());
  for (int phase = 0; phase < count(symbols); ++phase)
    symbols[phase] = fmt::format("{}_{}", name, phase);
  return symbols;
}

}  // namespace

CompiledKernel describeKernel(const Kernel& kernel, const Target& target, const std::string& name) {
  CompiledKernel described{"",
                           {},
                           kernel.sharedBytes,
                           kernel.privateBytes,
                           target.isC() ? cSourceOf(kernel, name) : "",
                           kernel.extents};
  const std::vector<std::string> symbols = phaseSymbols(kernel, name);
  for (int phase = 0; phase < count(symbols); ++phase)
    described.phases.push_back({symbols[phase], jobsOf(kernel, kernel.phases[phase])});
  for (const MicroKernel* mapped : microKernelsOf(kernel))
    described.features.push_back(mapped->feature);
  return described;
}

CompiledKernel compileKernel(const Kernel& kernel, const Target& target, const std::string& name) {
  CompiledKernel compiled = describeKernel(kernel, target, name);
  compiled.object =
      target.isC()
          ? compileC(compiled.source, target)
          : LlvmKernel(kernel, target).generate(phaseSymbols(kernel, name), LlvmOutput::Object);
  return compiled;
}

CompiledKernel compileKernel(const Kernel& kernel, const Target& target, const std::string& prefix,
                             const KernelCache& cache) {
  LlvmKernel code(kernel, target);
  const std::string key = cacheKeyOf(prefix + " " + code.fingerprint());
  const std::string name = prefix + "kernel" + key;
  CompiledKernel compiled = describeKernel(kernel, target, name);
  compiled.object = cache.get(key, [&] {
    return std::move(code).generate(phaseSymbols(kernel, name), LlvmOutput::Object);
  });
  return compiled;
}

CompiledKernel atPoint(CompiledKernel kernel, const Point& point) {
  for (CompiledPhase& phase : kernel.phases) phase.jobs = phase.jobs.at(point);
  kernel.extents = kernel.extents.at(point);
  return kernel;
}

std::string llvmTextOf(const Kernel& kernel, const Target& target) {
  require(!target.isC(), "--dump-code: the c target has no LLVM IR; ask for c");
  return LlvmKernel(kernel, target).generate(phaseSymbols(kernel, "kernel"), LlvmOutput::Text);
}

std::string assemblyOf(const Kernel& kernel, const Target& target) {
  if (!target.isC())
    return LlvmKernel(kernel, target)
        .generate(phaseSymbols(kernel, "kernel"), LlvmOutput::Assembly);
  require(!target.isBareMetal || !target.compiler.empty(),
          "--dump-code: assembly for {} needs a --cross-compiler; or ask for c", target.cpu);
  return compileC(cSourceOf(kernel, "kernel"), target, true);
}

}  // namespace hone
