#include "compiler/support/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <numeric>

namespace hone {
namespace {

size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string join(const std::vector<int64_t>& numbers, std::string_view separator) {
  return fmt::format("{}", fmt::join(numbers, separator));
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    if (end > start) pieces.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return pieces;
}

std::optional<int64_t> parseInteger(std::string_view text) {
  int64_t value = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error != std::errc() || end != last) return std::nullopt;
  return value;
}

std::string lowerCase(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

std::optional<bool> parseFlag(const std::string& text) {
  if (text == "1" || lowerCase(text) == "true") return true;
  if (text == "0" || lowerCase(text) == "false") return false;
  return std::nullopt;
}

std::string toCName(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char code) { return code >= 0x80 || std::isalnum(code) == 0; }, '_');
  return text;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  constexpr std::string_view kSpace = " \t\r\n";
  if (text.starts_with(kMark)) text.remove_prefix(kMark.size());
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string printable(std::string_view name) {
  std::string text;
  for (const char letter : name) {
    const auto code = static_cast<unsigned char>(letter);
    text += code < 0x20 || code == 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return text;
}

std::string quote(std::string_view name) { return "'" + printable(name) + "'"; }

std::string shellWord(std::string_view word) {
  const auto inertInDoubleQuotes = [](unsigned char code) {
    return code >= 0x20 && code != 0x7f &&
           std::string_view("\"$`\\!").find(static_cast<char>(code)) == std::string_view::npos;
  };
  if (std::ranges::all_of(word, inertInDoubleQuotes)) return fmt::format("\"{}\"", word);
  std::string text = "$'";
  for (const char letter : word) {
    const auto code = static_cast<unsigned char>(letter);
    const bool plain = inertInDoubleQuotes(code) && letter != '\'';
    text += plain ? std::string(1, letter) : fmt::format("\\x{:02x}", code);
  }
  return text + "'";
}

std::string suggestNearest(std::string_view given, const std::vector<std::string>& known) {
  if (known.empty()) return "there are none";
  const auto distance = [&](const std::string& name) { return editDistance(given, name); };
  return fmt::format("did you mean {}?", quote(*std::ranges::min_element(known, {}, distance)));
}

std::string stableHash(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace hone
