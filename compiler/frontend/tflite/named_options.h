#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace hone {

/// The options of a custom operator that are a FlexBuffer. One that is absent and has no fallback
/// is an Error.
class NamedOptions {
 public:
  explicit NamedOptions(std::string_view bytes);

  double real(const char* name, std::optional<double> fallback = {}) const;
  int64_t positive(const char* name, std::optional<double> fallback = {}) const;
  std::vector<int64_t> integers(const char* name) const;

 private:
  std::vector<uint8_t> bytes_;
};

}  // namespace hone
