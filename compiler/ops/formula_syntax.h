// The text of a formula, which defines an element of a user's own operator. docs/ir.md has the
// grammar.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

namespace hone {

struct Phrase;
using PhrasePtr = std::shared_ptr<const Phrase>;

/// A piece of a formula. Equal ones are shared.
struct Phrase {
  enum class Kind : uint8_t {
    Word,     ///< A number, an axis or an operand.
    Element,  ///< `head[parts]`
    Call,     ///< `head(parts)`, or the sign `head` between two parts.
  };

  Kind kind = Kind::Word;
  std::string_view head;
  std::vector<PhrasePtr> parts;
  std::string_view text;  ///< All of it, as it was written.
  int depth = 1;
};

/// The result refers to `formula`.
PhrasePtr parseFormula(std::string_view formula);

}  // namespace hone
