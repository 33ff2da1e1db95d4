#include "compiler/target/setting.h"

#include <bit>

#include "compiler/support/arithmetic.h"
#include "compiler/support/files.h"
#include "compiler/support/json.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr int64_t kLargestAlignment = 4096;

const Kind* findKind(std::string_view flag, std::string_view name) {
  for (const Kind& kind : registeredKinds()) {
    if (kind.flag() == flag && !name.empty() && (kind.name == name || kind.alias == name))
      return &kind;
  }
  return nullptr;
}

/// These were attributes of the target until TVM 0.10.
void refuseMovedAttribute(const std::string& name, const std::string& text) {
  const std::string value = text.empty() ? "1" : printable(text);
  const std::map<std::string, std::string> spellings{
      {"executor", "--executor " + value},
      {"runtime", "--runtime " + std::string(text == "c"     ? "crt"
                                             : text == "c++" ? "cpp"
                                                             : value)},
      {"link-params",
       fmt::format("--executor-graph-link-params={0} or --executor-aot-link-params={0}", value)},
      {"system-lib", "--runtime crt --runtime-crt-system-lib=" + value},
      {"unpacked-api", "--executor aot --executor-aot-unpacked-api=" + value},
      {"interface-api", "--executor aot --executor-aot-interface-api=" + value}};
  if (spellings.contains(name))
    fail("-{} is no longer part of the target; write {}", name, spellings.at(name));
}

/// The value in its one spelling.
std::string checked(const Attribute& attribute, const std::string& text) {
  using enum Attribute::Type;
  const std::string_view name = attribute.name;
  if (attribute.type == List) return join(split(text, ", "), ",");
  if (attribute.type == Flag) {
    const std::optional<bool> flag = text.empty() ? true : parseFlag(text);
    require(flag.has_value(), "{} takes 0, 1, true or false, not {}", name, quote(text));
    return *flag ? "1" : "0";
  }
  require(!text.empty(), "{} needs a value", name);
  if (attribute.type == Text) {
    const std::vector<std::string> choices = split(attribute.choices, " ");
    require(choices.empty() || contains(choices, text), "{} takes {}, not {}", name,
            join(choices, " or "), quote(text));
    const auto isPlain = [](unsigned char code) {
      return code < 0x80 && (std::isalnum(code) != 0 || contains(std::string_view("+-._"), code));
    };
    require(std::ranges::all_of(text, isPlain), "{} takes letters, digits and +-._, not {}", name,
            quote(text));
    return text;
  }
  const int64_t number = parseInteger(text).value_or(0);
  require(number > 0 && number <= INT32_MAX, "{} takes a positive integer, not {}", name,
          quote(text));
  require(attribute.type != Alignment ||
              (std::has_single_bit(static_cast<uint64_t>(number)) && number <= kLargestAlignment),
          "{} takes a power of two up to {}, not {}", name, kLargestAlignment, number);
  return std::to_string(number);
}

std::string unquoted(const std::string& text) {
  const bool isQuoted =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return isQuoted ? text.substr(1, text.size() - 2) : text;
}

/// A comma inside a list, as in `-mattr=+a,+b`, does not start a target.
std::vector<std::string> splitComposite(const std::string& text) {
  std::vector<std::string> targets;
  for (const std::string& piece : split(text, ",")) {
    const std::vector<std::string> words = split(piece, " \t\r\n");
    if (words.empty()) continue;
    const bool continuesList = !targets.empty() && piece[0] != ' ' &&
                               findKind("target", words[0]) == nullptr &&
                               split(targets.back(), " \t\r\n").size() > 1;
    if (continuesList) {
      targets.back() += "," + piece;
    } else {
      targets.push_back(piece);
    }
  }
  return targets;
}

}  // namespace

std::vector<Attribute> attributesOf(const Kind& kind) {
  std::vector<Attribute> all(kind.attributes.begin(), kind.attributes.end());
  if (kind.flag() == "target") std::ranges::copy(commonTargetAttributes(), std::back_inserter(all));
  return all;
}

Setting::Setting(std::string_view flag, const std::string& kind, std::string origin)
    : kind_(findKind(flag, kind)), origin_(std::move(origin)) {
  if (kind_ != nullptr) return;
  std::vector<std::string> names;
  for (const Kind& other : registeredKinds()) {
    if (other.flag() == flag) names.emplace_back(other.name);
  }
  fail("unknown {} {}; {} hone has {}", flag, quote(kind), suggestNearest(kind, names),
       join(names, ", "));
}

Setting Setting::fromJson(std::string_view flag, const Json& json, const std::string& origin) {
  require(json.is_object() && json.contains("kind"),
          R"(each {} must be an object with a kind, like {{"kind": "{}"}})", flag,
          std::ranges::find(registeredKinds(), flag, &Kind::flag)->name);
  Setting setting(flag, spell(json["kind"]), origin);
  for (const auto& [name, value] : json.items()) {
    if (name != "kind") setting.setOnce(name, spell(value));
  }
  return setting;
}

Setting Setting::fromText(std::string_view flag, const std::string& text,
                          const std::string& origin) {
  const std::vector<std::string> words = split(text, " \t\r\n");
  Setting setting(flag, words.empty() ? "" : words[0], origin);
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
    setting.setOnce(word.substr(start, equals - start), unquoted(value));
  }
  return setting;
}

void Setting::set(const std::string& name, const std::string& text, const std::string& origin) {
  if (kind_->flag() == "target") refuseMovedAttribute(name, text);
  const std::vector<Attribute> all = attributesOf(*kind_);
  const auto found = std::ranges::find(all, name, &Attribute::name);
  if (found == all.end()) {
    std::vector<std::string> names(all.size());
    std::ranges::transform(all, names.begin(),
                           [](const Attribute& one) { return std::string(one.name); });
    fail("unknown attribute {} of {}; {}", quote(name), kind_->name, suggestNearest(name, names));
  }
  require(found->type != Attribute::Type::Refused, "{} of {} is not supported: {}", name,
          kind_->name, found->help);
  if (found->type == Attribute::Type::Ignored) {
    notices_.push_back(fmt::format("{} of {} is ignored: {}", name, kind_->name, found->help));
  } else {
    given_[name] = {checked(*found, text), origin};
  }
}

void Setting::setOnce(const std::string& name, const std::string& text) {
  const std::optional<std::string> before =
      has(name) ? std::optional(this->text(name)) : std::nullopt;
  set(name, text, origin_);
  require(!before || *before == this->text(name), "{} is given two different values; keep one",
          name);
}

void Setting::inherit(const Setting& lower) {
  if (lower.kind_ == kind_) given_.insert(lower.given_.begin(), lower.given_.end());
}

std::string Setting::text(const std::string& name) const {
  if (has(name)) return given_.at(name).text;
  const auto found = std::ranges::find(kind_->attributes, name, &Attribute::name);
  return found == kind_->attributes.end() ? "" : std::string(found->initial);
}

std::optional<int64_t> Setting::number(const std::string& name) const {
  return parseInteger(text(name));
}

std::vector<std::string> Setting::list(const std::string& name) const {
  return split(text(name), ",");
}

std::string print(const Setting& setting) {
  std::string text(setting.kind().name);
  for (const auto& [name, given] : setting.given())
    text += fmt::format(" -{}={}", name, given.text);
  return text;
}

std::vector<Setting> parseTargets(const std::string& text, const std::string& origin) {
  std::vector<Setting> targets;
  if (trimmed(text).starts_with('{')) {
    targets.push_back(Setting::fromJson("target", parseSettingsJson(text), origin));
  } else if (lowerCase(text).ends_with(".json")) {
    const std::string content = readFile(text);
    targets.push_back(withContext(
        text, [&] { return Setting::fromJson("target", parseSettingsJson(content), text); }));
  } else {
    for (const std::string& one : splitComposite(text))
      targets.push_back(Setting::fromText("target", one, origin));
  }
  checkComposite(targets);
  return targets;
}

void checkComposite(const std::vector<Setting>& targets) {
  require(!targets.empty(), "the target is empty; try \"llvm\"");
  for (const Setting& target : targets) {
    const std::string_view name = target.kind().name;
    require(std::ranges::count_if(targets, [&](const Setting& one) { return one.is(name); }) == 1,
            "{} is named twice; keep one", name);
    const bool isCodegen = target.kind().role == Kind::Role::Codegen;
    require(isCodegen || &target == &targets.back(),
            "{} must be the last target, after any code generators; hone has no separate host",
            name);
    require(!isCodegen || &target != &targets.back(),
            "{0} takes only some operators; add a target for the rest, as in {0},c", name);
  }
}

std::string spell(const Json& value) {
  require(!value.is_object() && !value.is_null(),
          "{} is not a value; give a string, a number or a list",
          printable(printJson(value).substr(0, 60)));
  if (!value.is_array()) return value.is_string() ? value.get<std::string>() : value.dump();
  std::vector<std::string> items;
  for (const Json& item : value) items.push_back(spell(item));
  return join(items, ",");
}

}  // namespace hone
