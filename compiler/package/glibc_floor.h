#pragma once

#include <string>
#include <vector>

#include "compiler/target/target.h"

namespace hone {

/// A linker takes the newest version of each function in the C library that it sees. This writes
/// into `folder` what makes it take those of glibc 2.17, and returns the compiler's arguments.
std::vector<std::string> pinOldGlibc(const std::string& folder, const Target& target,
                                     bool hasThreads);

}  // namespace hone
