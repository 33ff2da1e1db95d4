#include "compiler/passes/pass_context.h"

#include <algorithm>
#include <array>

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr std::array kOptions{kFuseMaxDepth, kFuseLinkParams, kDisableVectorize,
                              kCheckIndices, kPrecision,      kLastLogits};

const PassOption& findOption(const std::string& name) {
  std::vector<std::string> names;
  for (const PassOption& option : kOptions) {
    if (option.name == name) return option;
    names.emplace_back(option.name);
  }
  fail("--pass-config: unknown option {}; {}", quote(name), suggestNearest(name, names));
}

int64_t parseValue(const PassOption& option, const std::string& text) {
  if (option.type == PassOption::Type::Bool) {
    if (const std::optional<bool> flag = parseFlag(text)) return *flag ? 1 : 0;
    fail("--pass-config: {} takes 0, 1, true or false, not {}", option.name, quote(text));
  }
  if (option.type == PassOption::Type::Word) {
    const std::vector<std::string> words = split(option.words, " ");
    require(contains(words, text), "--pass-config: {} takes one of {}, not {}", option.name,
            join(words, ", "), quote(text));
    return std::ranges::find(words, text) - words.begin();
  }
  const auto value = parseInteger(text);
  if (value && *value >= option.lowest && *value <= option.highest) return *value;
  fail("--pass-config: {} takes an integer from {} to {}, not {}", option.name, option.lowest,
       option.highest, quote(text));
}

}  // namespace

std::span<const PassOption> passOptions() { return kOptions; }

PassContext::PassContext(const std::vector<std::string>& settings) {
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    require(equals != std::string::npos, "--pass-config: {} is not NAME=VALUE", quote(setting));
    const PassOption& option = findOption(setting.substr(0, equals));
    const int64_t value = parseValue(option, setting.substr(equals + 1));
    require(values_.try_emplace(option.name, value).first->second == value,
            "--pass-config: {} is given two different values; keep one", option.name);
  }
}

void PassContext::followExecutor(const Setting& executor) {
  const int64_t linked = executor.flag("link-params") ? 1 : 0;
  const int64_t chosen = values_.try_emplace(kFuseLinkParams.name, linked).first->second;
  require(chosen == linked || !executor.has("link-params"),
          "the executor's link-params is {}, but --pass-config {} is {}; keep one", linked,
          kFuseLinkParams.name, chosen);
}

std::string PassContext::wordOf(const PassOption& option) const {
  return split(option.words, " ").at((*this)[option]);
}

std::string PassContext::choose(const std::string& site, const std::vector<std::string>& options,
                                const std::string& preferred) const {
  const auto chosen = choices.find(site);
  if (chosen == choices.end()) return preferred;
  require(contains(options, chosen->second), "{} has no option {}; tune the model again",
          quote(site), quote(chosen->second));
  return chosen->second;
}

bool PassContext::enables(std::string_view pass, int level) const {
  return level <= optLevel && !contains(disabledPasses, pass);
}

int64_t PassContext::operator[](const PassOption& option) const {
  const auto found = values_.find(option.name);
  return found == values_.end() ? option.initial : found->second;
}

}  // namespace hone
