#pragma once

#include <string>
#include <vector>

namespace hone {

/// What LLVM knows of processors. `triple` is a normalized one.
std::string hostTriple();
std::string hostCpu();

/// The Arm processor that these lines of /proc/cpuinfo describe, or "generic".
std::string armCpuOf(const std::string& cpuInfo);

/// Fails unless it is 64-bit x86 or Arm Linux.
std::string normalizeTriple(const std::string& triple);

std::vector<std::string> knownCpus(const std::string& triple);
std::vector<std::string> knownFeatures(const std::string& triple);

/// The features of `cpu` after `changes`, with all that those imply.
std::vector<std::string> resolveFeatures(const std::string& triple, const std::string& cpu,
                                         const std::vector<std::string>& changes);

/// Makes LLVM's back ends available. It may be called from any thread, any number of times.
void initializeLlvm();

}  // namespace hone
