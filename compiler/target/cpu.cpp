#include "compiler/target/cpu.h"

#include <llvm-c/Target.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/TargetParser/Host.h>

#include <mutex>

#include "compiler/support/arithmetic.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

std::unique_ptr<llvm::MCSubtargetInfo> subtarget(const std::string& triple, const std::string& cpu,
                                                 const std::string& features) {
  initializeLlvm();
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (target == nullptr) fail("LLVM cannot compile for {}: {}", triple, problem);
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      target->createMCSubtargetInfo(triple, cpu, features));
}

template <class Table>
std::vector<std::string> keysOf(const Table& table) {
  std::vector<std::string> keys;
  keys.reserve(table.size());
  for (const auto& entry : table) keys.emplace_back(entry.Key);
  return keys;
}

}  // namespace

void initializeLlvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    // The first would move scalar logic into mask registers, which kernels have no use for, and its
    // time grows with the square of a function. Code generation runs the second where it pays.
    for (const char* name : {"disable-x86-domain-reassignment", "disable-lsr"}) {
      if (llvm::cl::Option* option = llvm::cl::getRegisteredOptions().lookup(name))
        option->addOccurrence(0, option->ArgStr, "true");
    }
  });
}

std::string hostTriple() { return normalizeTriple(llvm::sys::getProcessTriple()); }

std::string hostCpu() {
  const std::string name = llvm::sys::getHostCPUName().str();
  // A virtual CPU may give the family and model of one that has no 64-bit mode.
  const bool isImpossible = hostTriple().starts_with("x86_64") &&
                            !contains(resolveFeatures(hostTriple(), name, {}), "64bit");
  return isImpossible ? "x86-64" : name;
}

std::string armCpuOf(const std::string& cpuInfo) {
  return llvm::sys::detail::getHostCPUNameForARM(cpuInfo).str();
}

std::string normalizeTriple(const std::string& triple) {
  llvm::Triple parsed(llvm::Triple::normalize(triple));
  require((parsed.getArch() == llvm::Triple::x86_64 || parsed.getArch() == llvm::Triple::aarch64) &&
              parsed.isOSLinux() && !contains(triple, '/'),
          "triple {} is not supported; use x86_64-linux-gnu or aarch64-linux-gnu, or --target c",
          quote(triple));
  const llvm::StringRef environment = parsed.getEnvironmentName();
  return fmt::format("{}-unknown-linux-{}", llvm::Triple::getArchTypeName(parsed.getArch()).str(),
                     environment.empty() ? "gnu" : environment.str());
}

std::vector<std::string> knownCpus(const std::string& triple) {
  return keysOf(subtarget(triple, "", "")->getAllProcessorDescriptions());
}

std::vector<std::string> knownFeatures(const std::string& triple) {
  return keysOf(subtarget(triple, "", "")->getAllProcessorFeatures());
}

std::vector<std::string> resolveFeatures(const std::string& triple, const std::string& cpu,
                                         const std::vector<std::string>& changes) {
  const auto info = subtarget(triple, cpu, join(changes, ","));
  return keysOf(info->getEnabledProcessorFeatures());
}

}  // namespace hone
