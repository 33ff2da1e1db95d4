#include "compiler/codegen/object.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/IR/Module.h>

#include <map>
#include <memory>

#include "compiler/codegen/c_source.h"
#include "compiler/codegen/linker.h"
#include "compiler/codegen/phase_emitter.h"
#include "compiler/support/error.h"
#include "compiler/target/cpu.h"

namespace hone {
namespace {

/// Vectors and tiles are explicit, so a short clean-up is as good as O3 at half its time.
constexpr const char* kPasses =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,loop-mssa(licm),simplifycfg)";

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>;

/// The baseline processor plus the target's features, so that the runtime's check covers every
/// instruction. The target's processor only tunes the code.
LLVMTargetMachineRef machineFor(const Target& target) {
  std::string features = target.has("avx512f") ? "+evex512" : "";
  for (const std::string& feature : target.features)
    features += (features.empty() ? "+" : ",+") + feature;
  thread_local std::map<std::string, Owned<LLVMTargetMachineRef>> machines;
  const std::string key = target.triple + features;
  if (const auto found = machines.find(key); found != machines.end()) return found->second.get();
  initializeLlvm();
  LLVMTargetRef backend = nullptr;
  invariant(LLVMGetTargetFromTriple(target.triple.c_str(), &backend, nullptr) == 0, "no back end");
  LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
      backend, target.triple.c_str(), target.isX86() ? "x86-64" : "generic", features.c_str(),
      LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelDefault);
  machines.try_emplace(key, machine, LLVMDisposeTargetMachine);
  return machine;
}

std::string phaseSymbol(const std::string& name, int phase) {
  return fmt::format("{}_{}", name, phase);
}

/// Without a `format`, the text of the IR.
std::string generate(const Kernel& kernel, const Target& target, const std::string& name,
                     std::optional<LLVMCodeGenFileType> format) {
  LLVMTargetMachineRef machine = machineFor(target);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("hone", context);
  module.setTargetTriple(target.triple);
  const Owned<LLVMTargetDataRef> layout(LLVMCreateTargetDataLayout(machine), LLVMDisposeTargetData);
  LLVMSetModuleDataLayout(llvm::wrap(&module), layout.get());
  for (int phase = 0; phase < count(kernel.phases); ++phase) {
    llvm::Function* function =
        emitPhase(module, target, kernel, kernel.phases[phase], phaseSymbol(name, phase));
    function->setAlignment(llvm::Align(kCacheLineBytes));
    function->addFnAttr("tune-cpu", target.cpu);
    function->addFnAttr("prefer-vector-width", std::to_string(32 * target.lanes));
    function->addFnAttr("no-builtins");
  }
  invariant(LLVMVerifyModule(llvm::wrap(&module), LLVMPrintMessageAction, nullptr) == 0,
            "code generation made invalid LLVM IR");
  const Owned<LLVMPassBuilderOptionsRef> options(LLVMCreatePassBuilderOptions(),
                                                 LLVMDisposePassBuilderOptions);
  invariant(LLVMRunPasses(llvm::wrap(&module), kPasses, machine, options.get()) == nullptr,
            "LLVM rejects the pass list");
  if (!format)
    return Owned<char*>(LLVMPrintModuleToString(llvm::wrap(&module)), LLVMDisposeMessage).get();

  LLVMMemoryBufferRef output = nullptr;
  char* problem = nullptr;
  invariant(LLVMTargetMachineEmitToMemoryBuffer(machine, llvm::wrap(&module), *format, &problem,
                                                &output) == 0,
            "LLVM cannot emit code for the target");
  const Owned<LLVMMemoryBufferRef> owner(output, LLVMDisposeMemoryBuffer);
  return {LLVMGetBufferStart(output), LLVMGetBufferSize(output)};
}

}  // namespace

CompiledKernel describeKernel(const Kernel& kernel, const Target& target, const std::string& name) {
  CompiledKernel described{
      "", {}, kernel.sharedBytes, kernel.privateBytes, target.isC() ? cSourceOf(kernel, name) : ""};
  for (int phase = 0; phase < count(kernel.phases); ++phase)
    described.phases.push_back({phaseSymbol(name, phase), jobCount(kernel.phases[phase])});
  return described;
}

CompiledKernel compileKernel(const Kernel& kernel, const Target& target, const std::string& name) {
  CompiledKernel compiled = describeKernel(kernel, target, name);
  compiled.object = target.isC() ? compileC(compiled.source, target)
                                 : generate(kernel, target, name, LLVMObjectFile);
  return compiled;
}

std::string llvmTextOf(const Kernel& kernel, const Target& target) {
  require(!target.isC(), "--dump-code: the c target has no LLVM IR; ask for c");
  return generate(kernel, target, "kernel", std::nullopt);
}

std::string assemblyOf(const Kernel& kernel, const Target& target) {
  if (!target.isC()) return generate(kernel, target, "kernel", LLVMAssemblyFile);
  require(!target.isBareMetal || !target.compiler.empty(),
          "--dump-code: assembly for {} needs a --cross-compiler; or ask for c", target.cpu);
  return compileC(cSourceOf(kernel, "kernel"), target, true);
}

}  // namespace hone
