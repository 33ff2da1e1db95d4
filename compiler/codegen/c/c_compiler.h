#pragma once

#include <string>
#include <vector>

#include "compiler/target/target.h"

namespace hone {

/// The C compiler for `target`: the user's, this machine's, or a cross compiler by its Debian name.
std::string compilerFor(const Target& target);

/// Runs that compiler in `folder`, with the target's own options after `arguments`.
void runCompiler(const Target& target, std::vector<std::string> arguments,
                 const std::string& folder);

/// An object file or assembly, from what cSourceOf() wrote.
std::string compileC(const std::string& source, const Target& target, bool toAssembly = false);

}  // namespace hone
