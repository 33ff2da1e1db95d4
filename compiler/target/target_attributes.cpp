#include "compiler/target/target_attributes.h"

#include <array>
#include <nlohmann/json.hpp>

#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "compiler/target/target.h"

namespace hone {
namespace {

using Type = TargetAttribute::Type;

constexpr auto kLlvmAttributes = std::to_array<TargetAttribute>({
    {"mtriple", Type::Text, "architecture and system, such as aarch64-linux-gnu"},
    {"mcpu", Type::Text, "processor, by LLVM's name for it"},
    {"mattr", Type::List, "features to add or remove, such as +avx2,-fma"},
    {"num-cores", Type::Count, "threads that the model will run on"},
    {"l1-cache-bytes", Type::Count, "first-level data cache of a core"},
    {"l2-cache-bytes", Type::Count, "second-level cache of a core"},
});

constexpr std::array kKinds{TargetKind{"llvm", kLlvmAttributes}};

/// A kind and its attributes as the user spelled them.
struct Spelling {
  std::string kind;
  std::vector<std::pair<std::string, std::string>> attributes;
};

template <class Entries>
const auto& findNamed(const Entries& entries, const std::string& name, std::string_view what) {
  std::vector<std::string> names;
  for (const auto& entry : entries) {
    if (entry.name == name) return entry;
    names.emplace_back(entry.name);
  }
  fail("unknown {} {}; {}", what, quote(name), suggestNearest(name, names));
}

Spelling readString(const std::string& text) {
  const std::vector<std::string> words = split(text, " \t\r\n");
  require(!words.empty(), "the target is empty; try \"llvm\"");
  Spelling spelling{words[0], {}};
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string& word = words[i];
    const size_t start = word.find_first_not_of('-');
    require(start == 1 || start == 2, "{} is not an attribute; write -NAME=VALUE", quote(word));
    const size_t equals = word.find('=');
    std::string value;
    if (equals != std::string::npos) {
      value = word.substr(equals + 1);
    } else if (i + 1 < words.size() && !words[i + 1].starts_with('-')) {
      value = words[++i];
    }
    spelling.attributes.emplace_back(word.substr(start, equals - start), value);
  }
  return spelling;
}

std::string spell(const nlohmann::json& value) {
  if (!value.is_array()) return value.is_string() ? value.get<std::string>() : value.dump();
  std::vector<std::string> items;
  for (const auto& item : value) items.push_back(spell(item));
  return join(items, ",");
}

Spelling readJson(const std::string& text) {
  using Json = nlohmann::json;
  const auto limitDepth = [](int depth, Json::parse_event_t, const Json&) {
    require(depth <= 8, "the JSON is nested more than 8 levels deep");
    return true;
  };
  Json object;
  try {
    object = Json::parse(text, limitDepth, true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    fail("invalid JSON, which must be UTF-8: {}", quote(error.what()));
  }
  require(object.is_object() && object.contains("kind"),
          R"(the JSON must be an object with a kind, like {{"kind": "llvm"}})");
  Spelling spelling{spell(object["kind"]), {}};
  for (const auto& [name, value] : object.items()) {
    if (name != "kind") spelling.attributes.emplace_back(name, spell(value));
  }
  return spelling;
}

Spelling read(const std::string& text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first != std::string::npos && text[first] == '{') return readJson(text);
  if (!text.ends_with(".json") && !text.ends_with(".JSON")) return readString(text);
  const std::string content = readFile(text);
  return withContext(text, [&] { return readJson(content); });
}

TargetAttributes::Value typed(const TargetAttribute& attribute, const std::string& text) {
  if (attribute.type == Type::List) return split(text, ",");
  require(!text.empty(), "{} needs a value: {}", attribute.name, attribute.help);
  if (attribute.type == Type::Text) return text;
  const int64_t number = parseInteger(text).value_or(0);
  require(number > 0 && number <= INT32_MAX, "{} takes a positive integer, not {}", attribute.name,
          quote(text));
  return number;
}

}  // namespace

std::span<const TargetKind> targetKinds() { return kKinds; }

TargetAttributes::TargetAttributes(const std::string& text) {
  const Spelling spelling = read(text);
  const TargetKind& kind = findNamed(kKinds, spelling.kind, "target kind");
  for (const auto& [name, value] : spelling.attributes) {
    const Value parsed = typed(findNamed(kind.attributes, name, "attribute"), value);
    require(values_.try_emplace(name, parsed).first->second == parsed,
            "{} is given two different values; keep one", name);
  }
}

}  // namespace hone
