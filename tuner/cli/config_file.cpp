#include "tuner/cli/config_file.h"

#include <cstdlib>
#include <filesystem>

#include "compiler/support/files.h"
#include "compiler/support/json.h"
#include "compiler/support/process.h"
#include "compiler/support/text.h"

namespace hone::cli {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMostBytes = uintmax_t{1} << 20;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<std::string> searchPath() {
  std::vector<std::string> folders =
      split(variable("HONE_CONFIG_PATH") + ":" + variable("TVM_CONFIGS_JSON_DIR"), ":");
  const std::string own = variable("XDG_CONFIG_HOME");
  folders.push_back((own.empty() ? variable("HOME") + "/.config" : own) + "/hone");
  folders.push_back(fs::path(ownFolder()).parent_path() / "share/hone/configs");
  return folders;
}

std::vector<fs::path> configsUnder(const std::string& folder) {
  std::vector<fs::path> paths;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(
           folder, fs::directory_options::skip_permission_denied, absent)) {
    if (entry.path().extension() == ".json") paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

/// All that go by this name, with the one that counts first. `known` receives the other names.
std::vector<std::string> locate(const std::string& name, std::vector<std::string>& known) {
  const std::string file = lowerCase(name).ends_with(".json") ? name : name + ".json";
  std::vector<std::string> found;
  if (fs::is_regular_file(file)) found.push_back(file);
  if (found.empty() && fs::is_regular_file(name) && name != "default") found.push_back(name);
  if (!found.empty() && (name == file || contains(name, '/'))) return found;
  for (const std::string& folder : searchPath()) {
    for (const fs::path& path : configsUnder(folder)) {
      if (path.string().ends_with("/" + file)) found.push_back(path);
      known.push_back(path.stem());
    }
  }
  return found;
}

Setting settingFrom(std::string_view flag, const Json& json, const std::string& path) {
  return json.is_string() ? Setting::fromText(flag, json, path)
                          : Setting::fromJson(flag, json, path);
}

/// An object stands for NAME=VALUE pairs.
std::vector<std::string> valuesOf(const Json& json) {
  if (!json.is_structured()) return {spell(json)};
  std::vector<std::string> values;
  for (const auto& [name, value] : json.items())
    values.push_back((json.is_object() ? name + "=" : "") + spell(value));
  return values;
}

void readKey(const std::string& key, const Json& value, ConfigFile& config) {
  if (key == "targets" || key == "target") {
    require(config.targets.empty(), "the target is given twice; keep one");
    if (value.is_string()) config.targets = parseTargets(value, config.path);
    if (value.is_object()) config.targets = {Setting::fromJson("target", value, config.path)};
    for (size_t i = 0; value.is_array() && i < value.size(); ++i)
      config.targets.push_back(settingFrom("target", value[i], config.path));
    checkComposite(config.targets);
  } else if (key == "executor" || key == "runtime") {
    (key == "executor" ? config.executor : config.runtime) = settingFrom(key, value, config.path);
  } else if (key == "pass-config") {
    config.passConfig = valuesOf(value);
  } else {
    require(config.flags.emplace(key, valuesOf(value)).second, "it is given twice; keep one");
  }
}

}  // namespace

ConfigFile readConfig(const std::string& name) {
  std::vector<std::string> known;
  const std::vector<std::string> found = locate(name.empty() ? "default" : name, known);
  ConfigFile config{found.empty() ? "" : found[0]};
  const bool hidesAnother =
      found.size() > 1 && !contains(found[0], '/') && !fs::equivalent(found[0], found[1]);
  config.isUninvited = name.empty() || hidesAnother;
  if (config.path.empty() && (name.empty() || name == "default")) return config;
  require(!config.path.empty(), "--config: there is no {} here or in {}; {}", quote(name),
          join(searchPath(), ", "), suggestNearest(name, known));
  require(fs::file_size(config.path) <= kMostBytes,
          "{}: a configuration has at most 1 MiB; name another file", config.path);
  const std::string text = readFile(config.path);
  withContext(config.path, [&] {
    const Json json =
        withContext("cannot read it as UTF-8 JSON", [&] { return parseSettingsJson(text); });
    require(json.is_object(), R"(it must be an object, like {{"targets": [{{"kind": "llvm"}}]}})");
    for (const auto& [spelled, value] : json.items()) {
      std::string key = spelled;
      std::ranges::replace(key, '_', '-');
      withContext(quote(spelled), [&] { readKey(key, value, config); });
    }
  });
  return config;
}

}  // namespace hone::cli
