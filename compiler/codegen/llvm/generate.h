#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/loops/kernel.h"
#include "compiler/target/target.h"

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace hone {

enum class LlvmOutput : uint8_t { Text, Assembly, Object };

/// A kernel as LLVM IR, with one function for each phase. Each thread may work on one of its own.
class LlvmKernel {
 public:
  LlvmKernel(const Kernel& kernel, const Target& target);
  ~LlvmKernel();
  LlvmKernel(const LlvmKernel&) = delete;
  LlvmKernel& operator=(const LlvmKernel&) = delete;

  /// All that its machine code follows from.
  std::string fingerprint() const;

  /// `symbols` has the name of each phase.
  std::string generate(const std::vector<std::string>& symbols, LlvmOutput form) &&;

 private:
  const Target& target_;
  /// Loop strength reduction takes a third of the time for a kernel with tails, and x86, whose
  /// addresses scale a counter, needs only the part of it in counter_multiples.h.
  bool reducesStrength_;
  std::unique_ptr<llvm::LLVMContext> context_;
  std::unique_ptr<llvm::Module> module_;
};

}  // namespace hone
