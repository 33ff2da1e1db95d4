#pragma once

#include <map>
#include <optional>

#include "compiler/target/setting.h"

namespace hone::cli {

/// A configuration file in tvmc's format.
struct ConfigFile {
  std::string path;
  /// The user has not named it, or has named one that it hides. It may have come with a model.
  bool isUninvited = false;
  std::vector<Setting> targets;
  std::optional<Setting> executor;
  std::optional<Setting> runtime;
  std::vector<std::string> passConfig;
  /// The values of every other key, by the name of its flag without the dashes.
  std::map<std::string, std::vector<std::string>> flags;
};

/// Finds a path or a name, and reads it. An empty name means `default`, which need not exist.
ConfigFile readConfig(const std::string& name);

}  // namespace hone::cli
