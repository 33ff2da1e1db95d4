#include "compiler/support/dim_text.h"

#include <algorithm>
#include <cctype>

#include "compiler/support/result.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// Reads sums, products, quotients, minima and parentheses.
class FormulaReader {
 public:
  FormulaReader(std::string_view text, const DimLookup& lookUp) : rest_(text), lookUp_(lookUp) {}

  Dim read() && {
    Dim value = sum();
    require(trimmed(rest_).empty(), "something follows the formula");
    return value;
  }

 private:
  bool take(std::string_view token) {
    rest_ = trimmed(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  Dim sumBefore(std::string_view end) {
    constexpr int kDeepestFormula = 512;
    require(++depth_ <= kDeepestFormula, "the formula nests too deeply");
    Dim value = sum();
    require(take(end), "{} is missing", end);
    --depth_;
    return value;
  }

  Dim sum() {
    for (Dim value = take("-") ? product() * -1 : product();;) {
      if (take("+")) {
        value = value + product();
      } else if (take("-")) {
        value = value - product();
      } else {
        return value;
      }
    }
  }

  Dim product() {
    for (Dim value = factor();;) {
      if (take("//")) {
        const Dim divisor = factor();
        require(!divisor.varies() && divisor.constant() > 0, "the divisor is no positive number");
        value = floorDiv(value, divisor.constant());
      } else if (take("/")) {
        const std::optional<Dim> quotient = exactQuotient(value, factor());
        if (!quotient) fail("the division leaves a rest");
        value = *quotient;
      } else if (take("*")) {
        value = value * factor();
      } else {
        return value;
      }
    }
  }

  Dim factor() {
    if (take("(")) return sumBefore(")");
    if (take("min(") || take("Min(")) {
      const Dim first = sumBefore(",");
      return minOf(first, sumBefore(")"));
    }
    const auto end = std::ranges::find_if(
        rest_, [](unsigned char code) { return std::isalnum(code) == 0 && code != '_'; });
    const std::string_view word(rest_.begin(), end);
    rest_.remove_prefix(word.size());
    if (const std::optional<int64_t> number = parseInteger(word)) return *number;
    const std::optional<Dim> named = word.empty() ? std::nullopt : lookUp_(word);
    if (!named) fail("a name is unknown");
    return *named;
  }

  std::string_view rest_;
  const DimLookup& lookUp_;
  int depth_ = 0;
};

std::string printFactor(const Dim::Factor& factor, const DimSpelling& spelling) {
  if (factor.kind == Dim::Factor::Kind::Symbol) return spelling.symbol(factor.symbol);
  const bool isQuotient = factor.kind == Dim::Factor::Kind::Quotient;
  return fmt::format(fmt::runtime(isQuotient ? spelling.quotient : spelling.minimum),
                     print(factor.operands[0], spelling), print(factor.operands[1], spelling));
}

}  // namespace

std::string print(const Dim& dim, const DimSpelling& spelling) {
  std::string text;
  for (const Dim::Term& term : dim.terms()) {
    std::vector<std::string> parts;
    if (std::abs(term.scale) != 1) parts.push_back(std::to_string(std::abs(term.scale)));
    for (const Dim::Factor& factor : term.factors) parts.push_back(printFactor(factor, spelling));
    if (term.scale < 0 || !text.empty()) text += term.scale < 0 ? "-" : "+";
    text += join(parts, "*");
  }
  if (text.empty()) return std::to_string(dim.constant());
  return dim.constant() == 0 ? text : fmt::format("{}{:+}", text, dim.constant());
}

std::string print(const Dim& dim) {
  return print(dim, {[](const Symbol& symbol) { return fmt::format("n{}", symbol.id); }});
}

std::string print(const Dims& dims) {
  std::vector<std::string> parts;
  for (const Dim& dim : dims) parts.push_back(print(dim));
  return "[" + join(parts, ",") + "]";
}

std::optional<Dim> parseDim(std::string_view text, const DimLookup& lookUp) {
  Result<Dim> dim = attempt([&] { return FormulaReader(text, lookUp).read(); });
  return dim ? std::optional(*dim) : std::nullopt;
}

}  // namespace hone
