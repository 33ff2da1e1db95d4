#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/support/tensor.h"

namespace hone {

/// An integer in [0, extent). It carries its range, so simplification needs no context.
struct Var {
  int id = 0;
  int64_t extent = 1;
};

/// Ids below this name the axes of a stage; from here on, the variables that a Lookup or a Pack
/// binds.
constexpr int kFirstLookupVar = 64;
/// Ids from here on name the loops of a lowered kernel.
constexpr int kFirstLoopVar = 1 << 20;
/// Ids from here to those name the extents that a run gives a kernel.
constexpr int kFirstExtentVar = kFirstLoopVar / 2;

class Index;
using Bindings = std::vector<std::pair<int, Index>>;

/// A constant plus scaled variables, floor quotients and remainders. Every operation simplifies,
/// which is what makes reshapes, transposes and blocked layouts free.
class Index {
 public:
  struct Term {
    /// A Product is `dividend` times a variable. Only the offsets of a lowered kernel have one.
    enum class Kind : uint8_t { Variable, Quotient, Remainder, Product };
    Kind kind = Kind::Variable;
    int id = 0;           ///< Of a variable.
    int64_t modulus = 1;  ///< A variable's extent, or the divisor.
    std::shared_ptr<const Index> dividend;
    int64_t scale = 1;

    Interval range() const;
    bool uses(int var) const;
    int lowestVar() const;
  };

  Index(int64_t constant = 0) : constant_(constant) {}
  Index(Var var);
  explicit Index(Term term) : terms_{std::move(term)} {}

  friend Index operator+(const Index& a, const Index& b);
  friend Index operator-(const Index& a, const Index& b) { return a + b * -1; }
  friend Index operator*(Index a, int64_t factor);
  /// For a stride that only a run knows.
  Index times(Var factor) const;
  friend Index operator/(const Index& a, int64_t divisor);
  friend Index operator%(const Index& a, int64_t divisor);
  friend std::strong_ordering operator<=>(const Index& a, const Index& b);
  friend bool operator==(const Index& a, const Index& b) { return std::is_eq(a <=> b); }

  const std::vector<Term>& terms() const { return terms_; }
  int64_t constant() const { return constant_; }
  bool isConstant() const { return terms_.empty(); }
  bool isAffine() const;
  bool uses(int var) const;
  /// Whether it depends on a variable that a Lookup binds.
  bool isIndirect() const;
  /// Whether it depends on an extent that a run gives.
  bool usesExtent() const;

  /// Encloses every value, but is not always tight.
  Interval range() const;

  /// The change per step of `var`; nothing if `var` is under a quotient or remainder.
  std::optional<int64_t> stride(int var) const;

  /// Replaces all bound variables at once.
  Index substitute(const Bindings& bindings) const;

  /// `valueOf` maps a variable's id to its value.
  template <class ValueOf>
  int64_t evaluate(const ValueOf& valueOf) const {
    int64_t sum = constant_;
    for (const Term& term : terms_) {
      if (term.kind == Term::Kind::Variable) {
        sum += term.scale * valueOf(term.id);
        continue;
      }
      if (term.kind == Term::Kind::Product) {
        sum += term.scale * term.dividend->evaluate(valueOf) * valueOf(term.id);
        continue;
      }
      const int64_t dividend = term.dividend->evaluate(valueOf);
      sum += term.scale * (term.kind == Term::Kind::Quotient ? floorDiv(dividend, term.modulus)
                                                             : floorMod(dividend, term.modulus));
    }
    return sum;
  }

 private:
  struct Parts;
  static Index merge(const Index& a, const Index& b);
  static Index recombine(Index sum);
  Parts separate(int64_t divisor) const;
  int64_t alignedFactor(int64_t divisor) const;

  std::vector<Term> terms_;  // Sorted, with distinct atoms and no zero scale.
  int64_t constant_ = 0;
};

using Indices = std::vector<Index>;

/// Variables `firstId`, `firstId + 1`, ... over `extents`.
Indices axesOver(const Shape& extents, int firstId = 0);

/// The row-major offset of `indices` in `shape`, and its inverse.
Index flatten(const Indices& indices, const Shape& shape);
Indices unflatten(const Index& offset, const Shape& shape);

std::string printVar(int id);
std::string print(const Index& index);

/// The condition `begin <= index < end`.
struct Bound {
  Index index;
  int64_t begin = 0;
  int64_t end = 0;

  bool operator==(const Bound&) const = default;
};

/// Beyond any index, for a bound that has one edge only.
constexpr int64_t kNoEdge = int64_t{1} << 48;

using Bounds = std::vector<Bound>;

/// The conjunction without the bounds that always hold; nothing if it can never hold.
std::optional<Bounds> simplify(const Bounds& bounds, const Bindings& bindings = {});

std::string print(const Bounds& bounds);

}  // namespace hone
