#include "compiler/frontend/onnx/dimension_formula.h"

#include <cctype>

#include "compiler/support/tensor.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// Reads sums, products, quotients and parentheses. After a fault, it reads nothing more.
class FormulaReader {
 public:
  FormulaReader(std::string_view text, const Symbols& symbols) : rest_(text), symbols_(symbols) {}

  std::optional<int64_t> read() && {
    const int64_t value = sum();
    const bool isExtent = isSound_ && trimmed(rest_).empty() && hasSymbol_ && value >= 0;
    return isExtent ? std::optional(value) : std::nullopt;
  }

 private:
  bool take(std::string_view token) {
    rest_ = trimmed(rest_);
    if (!isSound_ || !rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  int64_t fault() {
    isSound_ = false;
    return 1;
  }

  int64_t bounded(double value) {
    return std::abs(value) <= kMaxElements ? static_cast<int64_t>(value) : fault();
  }

  int64_t sum() {
    for (int64_t value = product();;) {
      if (take("+")) {
        value += product();
      } else if (take("-")) {
        value -= product();
      } else {
        return value;
      }
    }
  }

  int64_t product() {
    for (int64_t value = factor();;) {
      const bool floors = take("//");
      if (floors || take("/")) {
        const int64_t divisor = factor();
        const bool isDefined = divisor > 0 && (floors || value % divisor == 0);
        value = isDefined ? floorDiv(value, divisor) : fault();
      } else if (take("*")) {
        value = bounded(static_cast<double>(value) * static_cast<double>(factor()));
      } else {
        return value;
      }
    }
  }

  int64_t factor() {
    if (take("(")) {
      const int64_t value = sum();
      return take(")") ? value : fault();
    }
    const auto end = std::ranges::find_if(
        rest_, [](unsigned char code) { return std::isalnum(code) == 0 && code != '_'; });
    const std::string_view word(rest_.begin(), end);
    rest_.remove_prefix(word.size());
    if (const std::optional<int64_t> number = parseInteger(word))
      return bounded(static_cast<double>(*number));
    const auto found = symbols_.find(word);
    hasSymbol_ = true;
    return word.empty() || found == symbols_.end() ? fault() : found->second;
  }

  std::string_view rest_;
  const Symbols& symbols_;
  bool isSound_ = true;
  bool hasSymbol_ = false;
};

}  // namespace

std::optional<int64_t> evaluateFormula(const std::string& name, const Symbols& symbols) {
  constexpr size_t kLongestFormula = 1024;  // This also bounds the nesting.
  if (name.size() > kLongestFormula || name.find_first_of("+-*/") == std::string::npos)
    return std::nullopt;
  // Optimum names a decoder's mask so, however many new tokens the decoder takes.
  if (name == "past_sequence_length + 1" && symbols.contains("sequence_length"))
    return FormulaReader("past_sequence_length + sequence_length", symbols).read();
  return FormulaReader(name, symbols).read();
}

}  // namespace hone
