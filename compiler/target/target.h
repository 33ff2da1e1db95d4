#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace hone {

/// These need the leave of the operating system, and no default schedule uses them unasked.
inline bool isAmx(std::string_view feature) { return feature.starts_with("amx-"); }

/// The machine that code is scheduled and generated for.
struct Target {
  /// These four identify a target in the database.
  std::string triple;  ///< "c" for portable C.
  std::string cpu;
  std::vector<std::string> features;  ///< Sorted; those that any generated code may use.
  int cores = 1;

  int lanes = 4;  ///< Floats in a vector register.
  int registers = 16;
  int64_t l1Bytes = 0;
  int64_t l2Bytes = 0;

  bool isNative = false;     ///< Its CPU was not named, but taken from this machine.
  bool isBareMetal = false;  ///< C for a processor that is not of this machine's architecture.
  /// It is one of the variants of a package, which all read one copy of the weights.
  bool sharesWeights = false;
  std::vector<std::string> askedFeatures;  ///< Those of AMX that `-mattr` names.
  int64_t workspaceAlignment = 64;
  int64_t constantAlignment = 64;
  std::string compiler;  ///< Empty for the usual one.
  std::vector<std::string> compilerOptions;

  bool isSameAs(const Target& other) const {
    return triple == other.triple && cpu == other.cpu && features == other.features &&
           cores == other.cores;
  }
  /// Whether what was tuned for this target is worth taking, unmeasured, on `other`.
  bool hasRegistersOf(const Target& other) const;
  bool isC() const { return triple == "c"; }
  std::string kind() const { return isC() ? "c" : "llvm"; }
  bool isX86() const { return triple.starts_with("x86_64"); }
  bool has(std::string_view feature) const;
  bool asksFor(std::string_view feature) const;
  bool hasFma() const { return !isX86() || has("fma"); }
};

class Setting;

/// What `setting` does not give is this machine's.
Target resolveTarget(const Setting& setting);

/// The target and its further variants, from the least capable to the most.
std::vector<Target> resolveVariants(const Setting& setting);

/// The same target, with AMX in its default schedules if it has that. It is for what a job checks.
Target askingForAmx(Target target);

/// Reads `llvm -mcpu=znver3 -num-cores=2`, the same as a JSON object, or a path to such JSON.
Target parseTarget(const std::string& text);

/// Fills in all that follows from the four fields that a database holds.
Target resolveStored(const Target& stored);

std::string print(const Target& target);

}  // namespace hone
