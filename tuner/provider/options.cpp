#include "tuner/provider/options.h"

#include <onnxruntime_session_options_config_keys.h>

#include <charconv>
#include <filesystem>

#include "compiler/support/files.h"
#include "compiler/support/text.h"

namespace hone::provider {
namespace {

template <class Number>
Number numberFrom(std::string_view text) {
  Number number{};
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  require(problem == std::errc() && end == text.end(), "{} is not {}", quote(text),
          std::is_integral_v<Number> ? "a whole number" : "a number, such as 3e-3");
  return number;
}

void setOption(v1::EngineOptions& options, const std::string& key, const std::string& value) {
  const std::string text(trimmed(value));
  if (key == "database") {
    requireFile(value);
    options.database = std::filesystem::absolute(value);
  } else if (key == "max_error") {
    options.maxError = numberFrom<double>(text);
  } else if (key == "max_divergence") {
    options.maxDivergence = numberFrom<double>(text);
  } else if (key == "threads") {
    options.threads = numberFrom<int>(text);
  } else if (key == "dims") {
    std::vector<std::string> flags = split(text, ",");
    for (std::string& flag : flags) flag = std::string(trimmed(flag));
    for (const auto& [name, range] : parseDimensions(flags))
      options.dims[name] = {range.lowest, range.highest};
  } else {
    fail("there is no such option; use database, max_error, max_divergence, dims or threads");
  }
}

}  // namespace

Options::Options(const OrtSessionOptions& session) {
  OrtKeyValuePairs* pairs = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session, &pairs));
  std::unordered_map<std::string, std::string> entries =
      Ort::KeyValuePairs(pairs).GetKeyValuePairs();
  const std::string prefix = "ep." + lowerCase(kName) + ".";
  for (const auto& entry : entries) {
    if (!entry.first.starts_with(prefix)) continue;
    const std::string key = entry.first.substr(prefix.size());
    withContext(fmt::format("{}'s option {}", kName, quote(key)),
                [&] { setOption(engine, key, entry.second); });
  }
  writesContext = entries[kOrtSessionOptionEpContextEnable] == "1";
  embedsContext = entries[kOrtSessionOptionEpContextEmbedMode] == "1";
  contextPath = entries[kOrtSessionOptionEpContextFilePath];
}

}  // namespace hone::provider
