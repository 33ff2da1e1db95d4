#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hone {

std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string join(const std::vector<int64_t>& numbers, std::string_view separator);

/// The non-empty pieces between any of the `separators`.
std::vector<std::string> split(std::string_view text, std::string_view separators);

std::optional<int64_t> parseInteger(std::string_view text);

/// From 0, 1, true or false, in any case.
std::optional<bool> parseFlag(const std::string& text);

std::string lowerCase(std::string text);

/// `text` with an underscore for all but ASCII letters and digits.
std::string toCName(std::string text);
inline bool isCName(const std::string& text) { return !text.empty() && toCName(text) == text; }

/// How a Git LFS pointer starts, which a clone may hold in place of a large file.
constexpr std::string_view kGitLfsPrefix = "version https://git-lfs";

/// `text` without a UTF-8 byte-order mark in front and white space around it.
std::string_view trimmed(std::string_view text);

/// `name` with control characters escaped, so that it is safe on a terminal.
std::string printable(std::string_view name);
/// The same in single quotes.
std::string quote(std::string_view name);

/// `word` as one argument of a shell command that we suggest.
std::string shellWord(std::string_view word);

/// "did you mean 'x'?", with the closest of `known`.
std::string suggestNearest(std::string_view given, const std::vector<std::string>& known);

/// A 128-bit hash as 32 hex digits, the same on every platform and in every release.
std::string stableHash(std::string_view bytes);

}  // namespace hone
