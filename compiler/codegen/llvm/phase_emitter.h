#pragma once

#include "compiler/loops/kernel.h"
#include "compiler/target/target.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace hone {

/// Adds a function with the signature of hone_job_function that does one job of `phase`.
llvm::Function* emitPhase(llvm::Module& module, const Target& target, const Kernel& kernel,
                          const Block& phase);

}  // namespace hone
