#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace hone {

/// The machine that code is scheduled and generated for.
struct Target {
  /// These four identify a target in the database.
  std::string triple;
  std::string cpu;
  std::vector<std::string> features;  ///< Sorted; the only ones that generated code may use.
  int cores = 1;

  int lanes = 4;  ///< Floats in a vector register.
  int registers = 16;
  int64_t l1Bytes = 0;
  int64_t l2Bytes = 0;

  bool isSameAs(const Target& other) const {
    return triple == other.triple && cpu == other.cpu && features == other.features &&
           cores == other.cores;
  }
  bool isX86() const { return triple.starts_with("x86_64"); }
  bool has(std::string_view feature) const;
  bool hasFma() const { return !isX86() || has("fma"); }
};

struct TargetAttribute {
  enum class Type : uint8_t { Text, Count, List };

  std::string_view name;
  Type type = Type::Text;
  std::string_view help;
};

struct TargetKind {
  std::string_view name;
  std::span<const TargetAttribute> attributes;
};

std::span<const TargetKind> targetKinds();

/// Reads `llvm -mcpu=znver3 -num-cores=2`, the same as a JSON object, or a path to such JSON.
/// What is not given is this machine's.
Target parseTarget(const std::string& text);

std::string print(const Target& target);

/// Why this machine cannot run code for `target`; empty if it can.
std::string whyHostCannotRun(const Target& target);

}  // namespace hone
