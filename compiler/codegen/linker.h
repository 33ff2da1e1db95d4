#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/codegen/object.h"

namespace hone {

struct SourceFile {
  std::string_view name;
  std::string_view text;
};

/// The C runtime of compiler/runtime, which the build embeds in this program.
std::span<const SourceFile> runtimeSources();

/// Compiles `folder`/mod.c and the runtime, and links them with `kernels` into `folder`/mod.so.
void linkModel(const std::string& folder, const std::vector<const CompiledKernel*>& kernels,
               const Target& target);

/// A shared library of `kernels` alone that exports their phases.
std::string linkKernels(const std::vector<const CompiledKernel*>& kernels, const Target& target);

}  // namespace hone
