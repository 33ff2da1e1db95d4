#pragma once

#include <string>
#include <vector>

#include "compiler/executable/executable.h"
#include "compiler/graph/ir_module.h"
#include "compiler/package/manifest.h"

namespace hone {

/// What the symbols of a module's kernels start with, so that several modules link together.
inline std::string symbolPrefix(const std::string& module) { return "hone_" + module + "_"; }

/// A definition of HONE_LINKED_CONSTANTS as room for the constants, which starts with the mark.
std::string linkedConstants(const Executable& executable, const Target& target);
std::string markOfLinkedConstants(const Executable& executable);

/// For the executor with threads: the executables as tables, and the functions of mod.h. A model
/// takes the last executable that its CPU can run.
std::string modelSource(const std::vector<Executable>& executables, const Ranges& ranges,
                        const Manifest& manifest, const Target& target);

/// The function of mod.h that verifies the parameters, for either runtime.
std::string verifySource(const Executable& executable, const Manifest& manifest);

}  // namespace hone
