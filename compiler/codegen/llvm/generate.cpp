#include "compiler/codegen/llvm/generate.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Module.h>

#include <map>
#include <memory>

#include "compiler/codegen/llvm/base_pointers.h"
#include "compiler/codegen/llvm/counter_multiples.h"
#include "compiler/codegen/llvm/phase_emitter.h"
#include "compiler/codegen/llvm/shuffles.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"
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
  // Otherwise LLVM splits the instruction in two to shorten a chain, which a tile has no need of.
  if (target.has("avx512vnni") || target.has("avxvnni"))
    features += features.empty() ? "+fast-dpwssd" : ",+fast-dpwssd";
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

}  // namespace

LlvmKernel::LlvmKernel(const Kernel& kernel, const Target& target)
    : target_(target),
      reducesStrength_(kernel.extents.empty() || !target.isX86()),
      context_(std::make_unique<llvm::LLVMContext>()),
      module_(std::make_unique<llvm::Module>("hone", *context_)) {
  context_->setDiscardValueNames(true);
  module_->setTargetTriple(target.triple);
  const Owned<LLVMTargetDataRef> layout(LLVMCreateTargetDataLayout(machineFor(target)),
                                        LLVMDisposeTargetData);
  LLVMSetModuleDataLayout(llvm::wrap(module_.get()), layout.get());
  for (const Block& phase : kernel.phases) {
    llvm::Function* function = emitPhase(*module_, target, kernel, phase);
    function->setAlignment(llvm::Align(kCacheLineBytes));
    function->addFnAttr("tune-cpu", target.cpu);
    function->addFnAttr("prefer-vector-width", std::to_string(32 * target.lanes));
    function->addFnAttr("no-builtins");
  }
}

LlvmKernel::~LlvmKernel() = default;

std::string LlvmKernel::fingerprint() const {
  std::string bytes = join(target_.features, ",") + (reducesStrength_ ? " lsr" : "");
  llvm::raw_string_ostream stream(bytes);
  llvm::WriteBitcodeToFile(*module_, stream);
  return bytes;
}

std::string LlvmKernel::generate(const std::vector<std::string>& symbols, LlvmOutput form) && {
  LLVMTargetMachineRef machine = machineFor(target_);
  llvm::Module& module = *module_;
  auto symbol = symbols.begin();
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) function.setName(*symbol++);
  }
  invariant(LLVMVerifyModule(llvm::wrap(&module), LLVMPrintMessageAction, nullptr) == 0,
            "code generation made invalid LLVM IR");
  const auto run = [&](const char* passes) {
    const Owned<LLVMPassBuilderOptionsRef> options(LLVMCreatePassBuilderOptions(),
                                                   LLVMDisposePassBuilderOptions);
    invariant(LLVMRunPasses(llvm::wrap(&module), passes, machine, options.get()) == nullptr,
              "LLVM rejects the pass list");
  };
  run(kPasses);
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    widenAcrossBlocks(function);
    if (reducesStrength_) {
      shareBasePointers(function);
    } else {
      accumulateCounterMultiples(function);
    }
  }
  if (reducesStrength_) run("function(loop(canon-freeze,loop-reduce))");
  if (form == LlvmOutput::Text)
    return Owned<char*>(LLVMPrintModuleToString(llvm::wrap(&module)), LLVMDisposeMessage).get();

  const LLVMCodeGenFileType format = form == LlvmOutput::Object ? LLVMObjectFile : LLVMAssemblyFile;
  LLVMMemoryBufferRef output = nullptr;
  char* problem = nullptr;
  invariant(LLVMTargetMachineEmitToMemoryBuffer(machine, llvm::wrap(&module), format, &problem,
                                                &output) == 0,
            "LLVM cannot emit code for the target");
  const Owned<LLVMMemoryBufferRef> owner(output, LLVMDisposeMemoryBuffer);
  return {LLVMGetBufferStart(output), LLVMGetBufferSize(output)};
}

}  // namespace hone
