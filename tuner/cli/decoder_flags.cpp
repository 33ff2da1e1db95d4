#include "tuner/cli/decoder_flags.h"

#include <fmt/core.h>

#include <set>

#include "compiler/support/arithmetic.h"
#include "compiler/support/text.h"

namespace hone::cli {
namespace {

constexpr std::string_view kPast = "past_key_values.";
constexpr std::string_view kPresent = "present.";

}  // namespace

std::string flagsOfDecoder(const ModelSummary& model) {
  const ModelSummary::Port* tokens = portNamed(model.inputs, "input_ids");
  if (tokens == nullptr || !tokens->axes || count(*tokens->axes) != 2) return "";
  std::vector<std::string> words;
  std::set<std::string> named;
  const auto giveRange = [&](const ModelSummary::Port& input, int number, std::string_view range) {
    const auto& [extent, own] = input.axes.value()[number];
    const std::string name = own.empty() ? fmt::format("{}[{}]", input.name, number) : own;
    if (extent < 0 && named.insert(name).second)
      words.push_back("--dim " + shellWord(fmt::format("{}={}", name, range)));
  };
  giveRange(*tokens, 0, "1");
  giveRange(*tokens, 1, "1..256");
  int caches = 0;
  for (const ModelSummary::Port& input : model.inputs) {
    if (!input.name.starts_with(kPast)) continue;
    const std::string next = std::string(kPresent) + input.name.substr(kPast.size());
    // The cache of an encoder's keys does not grow.
    if (!input.axes || count(*input.axes) < 3 || portNamed(model.outputs, next) == nullptr ||
        next.find("encoder") != std::string::npos)
      return "";
    giveRange(input, count(*input.axes) - 2, "0..2048");
    ++caches;
  }
  if (caches == 0) return "";
  words.push_back("--state " + shellWord(fmt::format("{}*={}*", kPresent, kPast)));
  if (portNamed(model.inputs, "use_cache_branch") != nullptr)
    words.emplace_back("--input-value use_cache_branch=1");
  words.emplace_back("--last-logits");
  return printable(join(words, " "));
}

}  // namespace hone::cli
