#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace hone {

struct PassOption {
  enum class Type : uint8_t { Bool, Integer };

  std::string_view name;
  Type type = Type::Bool;
  int64_t initial = 0;
  int64_t lowest = 0;
  int64_t highest = 1;
  std::string_view help;
};

inline constexpr PassOption kFuseMaxDepth{"relay.FuseOps.max_depth",
                                          PassOption::Type::Integer,
                                          256,
                                          1,
                                          1024,
                                          "the most operators in one fused function"};
inline constexpr PassOption kFuseLinkParams{
    .name = "relay.FuseOps.link_params",
    .help = "keep constants inside fused functions, and so inside the library"};

std::span<const PassOption> passOptions();

/// The options of the passes. Tuning and compiling must use equal ones to see the same tasks.
class PassContext {
 public:
  PassContext() = default;

  /// From `NAME=VALUE` settings. Fails on an unknown name, a bad value or a contradiction.
  explicit PassContext(const std::vector<std::string>& settings);

  int64_t operator[](const PassOption& option) const;

 private:
  std::map<std::string_view, int64_t> values_;
};

}  // namespace hone
