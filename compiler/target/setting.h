#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "compiler/target/registry.h"

namespace hone {

/// A registered kind with values for its attributes, each of which has been checked.
class Setting {
 public:
  struct Given {
    std::string text;
    std::string origin;  ///< The flag or file that it came from.
  };

  /// `flag` is target, executor or runtime.
  Setting(std::string_view flag, const std::string& kind, std::string origin = "default");

  /// From `{"kind": NAME, ATTRIBUTE: VALUE, ...}`.
  static Setting fromJson(std::string_view flag, const nlohmann::ordered_json& json,
                          const std::string& origin);

  /// From `NAME -ATTRIBUTE=VALUE ...`, which print() writes.
  static Setting fromText(std::string_view flag, const std::string& text,
                          const std::string& origin);

  const Kind& kind() const { return *kind_; }
  bool is(std::string_view name) const { return kind_->name == name; }
  const std::string& origin() const { return origin_; }

  /// Replaces an earlier value.
  void set(const std::string& name, const std::string& text, const std::string& origin);

  /// Takes what `lower` has and this lacks, if it is of the same kind.
  void inherit(const Setting& lower);

  const std::map<std::string, Given>& given() const { return given_; }
  bool has(const std::string& name) const { return given_.contains(name); }

  /// The given value or the initial one; empty if there is neither, or no such attribute.
  std::string text(const std::string& name) const;
  std::optional<int64_t> number(const std::string& name) const;
  bool flag(const std::string& name) const { return text(name) == "1"; }
  std::vector<std::string> list(const std::string& name) const;

  /// One for each attribute that was given but cannot matter.
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  void setOnce(const std::string& name, const std::string& text);

  const Kind* kind_ = nullptr;
  std::string origin_;
  std::map<std::string, Given> given_;
  std::vector<std::string> notices_;
};

std::string print(const Setting& setting);

/// Its own attributes, and for a target or a code generator the common ones too.
std::vector<Attribute> attributesOf(const Kind& kind);

/// Reads `cmsis-nn,c -mcpu=cortex-m55`, a JSON object, or a path to such JSON.
std::vector<Setting> parseTargets(const std::string& text, const std::string& origin);

/// Fails unless `targets` are distinct code generators and then one target.
void checkComposite(const std::vector<Setting>& targets);

/// A JSON value as it would be typed on a command line.
std::string spell(const nlohmann::ordered_json& value);

}  // namespace hone
