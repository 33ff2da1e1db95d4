#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/object.h"

namespace hone {

/// Whether there is a C compiler that can make a shared library for `target`.
bool canLink(const Target& target);

/// Compiles the C files `sources` of `folder`, and links them with `objects` and the runtime into
/// a shared library. Only routines repay the time that it takes to optimize C.
std::string linkModel(const std::string& folder, const std::vector<std::string>& sources,
                      const std::vector<std::string_view>& objects, const Target& target,
                      bool hasThreads, bool hasRoutines);

/// A shared library of `kernels` alone that exports their phases.
std::string linkKernels(const std::vector<const CompiledKernel*>& kernels, const Target& target);

}  // namespace hone
