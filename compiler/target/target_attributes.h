#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

namespace hone {

/// A target's attributes, checked against those that its kind registers.
class TargetAttributes {
 public:
  using List = std::vector<std::string>;
  using Value = std::variant<std::string, int64_t, List>;

  /// From a target string, inline JSON or a JSON file.
  explicit TargetAttributes(const std::string& text);

  template <class T>
  T get(const std::string& name, T fallback) const {
    const auto found = values_.find(name);
    return found == values_.end() ? fallback : std::get<T>(found->second);
  }

 private:
  std::map<std::string, Value> values_;
};

}  // namespace hone
