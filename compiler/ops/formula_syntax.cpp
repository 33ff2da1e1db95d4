#include "compiler/ops/formula_syntax.h"

#include <algorithm>
#include <array>
#include <map>

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr int kDeepestFormula = 1024;

/// From the loosest to the tightest. A sign comes before those that it starts with.
constexpr auto kSigns = std::to_array<std::pair<std::string_view, int>>(
    {{"<=", 0}, {"<", 0}, {"==", 0}, {"+", 1}, {"-", 1}, {"*", 2}, {"//", 2}, {"/", 2}, {"%", 2}});

class FormulaParser {
 public:
  explicit FormulaParser(std::string_view text) : rest_(text) {}

  PhrasePtr formula() {
    while (rest_.find(';') != std::string_view::npos) {
      const std::string_view name = word();
      expect("=");
      named_[name] = phrase(0);
      expect(";");
    }
    const PhrasePtr result = phrase(0);
    skipSpaces();
    if (!rest_.empty()) refuse();
    return result;
  }

 private:
  [[noreturn]] void refuse() const {
    require(!rest_.empty(), "the formula is cut short");
    fail("cannot read the formula from {} on", quote(rest_.substr(0, 40)));
  }

  void skipSpaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  bool take(std::string_view sign) {
    skipSpaces();
    const bool isNext = rest_.starts_with(sign);
    if (isNext) rest_.remove_prefix(sign.size());
    return isNext;
  }

  void expect(std::string_view sign) {
    if (!take(sign)) refuse();
  }

  std::string_view word() {
    skipSpaces();
    size_t end = rest_.starts_with('-') ? 1 : 0;
    const bool isNumber = end < rest_.size() && rest_[end] >= '0' && rest_[end] <= '9';
    for (; end < rest_.size(); ++end) {
      const char letter = rest_[end];
      const bool signsExponent =
          isNumber && (letter == '-' || letter == '+') && rest_[end - 1] == 'e';
      if (!isCName({letter}) && letter != '.' && !signsExponent) break;
    }
    if (end == 0) refuse();
    return std::exchange(rest_, rest_.substr(end)).substr(0, end);
  }

  /// Equal pieces become one, so that a schedule sees each read once.
  PhrasePtr finish(Phrase made, const char* start) {
    PhrasePtr& known = made_[{made.kind, made.head, made.parts}];
    if (known) return known;
    for (const PhrasePtr& part : made.parts) made.depth = std::max(made.depth, part->depth + 1);
    requireShallow(made.depth);
    made.text = trimmed({start, rest_.data()});
    return known = std::make_shared<const Phrase>(std::move(made));
  }

  static void requireShallow(int depth) {
    require(depth <= kDeepestFormula,
            "the formula nests deeper than the limit of {}; use a reduction, or several stages",
            kDeepestFormula);
  }

  PhrasePtr single() {
    if (take("(")) {
      const PhrasePtr inner = phrase(0);
      expect(")");
      return inner;
    }
    const char* start = rest_.data();
    Phrase made{.head = word()};
    if (const auto found = named_.find(made.head); found != named_.end()) return found->second;
    if (take("[")) {
      made.kind = Phrase::Kind::Element;
      made.parts = listUntil("]");
    } else if (take("(")) {
      made.kind = Phrase::Kind::Call;
      made.parts = listUntil(")");
    }
    return finish(std::move(made), start);
  }

  std::vector<PhrasePtr> listUntil(std::string_view end) {
    std::vector<PhrasePtr> parts;
    while (!take(end)) {
      if (!parts.empty()) expect(",");
      parts.push_back(phrase(0));
    }
    return parts;
  }

  /// It ends before a sign that binds more loosely than `level`.
  PhrasePtr phrase(int level) {
    requireShallow(++open_);
    skipSpaces();
    const char* start = rest_.data();
    PhrasePtr left = single();
    for (;;) {
      const auto* const sign = std::ranges::find_if(
          kSigns, [&](const auto& one) { return one.second >= level && take(one.first); });
      if (sign == kSigns.end()) break;
      left = finish({Phrase::Kind::Call, sign->first, {left, phrase(sign->second + 1)}}, start);
    }
    --open_;
    return left;
  }

  std::string_view rest_;
  std::map<std::string_view, PhrasePtr> named_;
  std::map<std::tuple<Phrase::Kind, std::string_view, std::vector<PhrasePtr>>, PhrasePtr> made_;
  int open_ = 0;
};

}  // namespace

PhrasePtr parseFormula(std::string_view formula) { return FormulaParser(formula).formula(); }

}  // namespace hone
