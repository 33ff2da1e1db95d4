// Extents that are known only at run time, as formulas of a model's dimensions.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/support/error.h"

namespace hone {

struct Interval {
  int64_t lowest = 0;
  int64_t highest = 0;

  /// By ratio, of a range of extents.
  int64_t middle() const;
  auto operator<=>(const Interval&) const = default;
};

/// A dimension that takes any value of its range. It has no name, so that keys have none.
struct Symbol {
  int id = 0;
  Interval range;

  auto operator<=>(const Symbol&) const = default;
};

/// A value for each symbol, by its id.
using Point = std::vector<int64_t>;

/// A polynomial in symbols, floor quotients and minima. It is kept in a normal form, so formulas
/// that an exporter spells differently mostly compare equal. Unequal ones may still agree.
class Dim {
 public:
  struct Factor {
    enum class Kind : uint8_t { Symbol, Quotient, Minimum };
    Kind kind = Kind::Symbol;
    Symbol symbol;
    std::vector<Dim> operands;  ///< A dividend and its fixed divisor, or the two of a minimum.

    std::strong_ordering operator<=>(const Factor& other) const;
    bool operator==(const Factor& other) const { return std::is_eq(*this <=> other); }
  };
  struct Term {
    std::vector<Factor> factors;  ///< Sorted, and at least one.
    int64_t scale = 1;

    auto operator<=>(const Term&) const = default;
  };

  Dim(int64_t number = 0) : constant_(number) {}
  /// A range of one value gives that number.
  explicit Dim(Symbol symbol);

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim floorDiv(const Dim& a, int64_t divisor);
  friend Dim minOf(const Dim& a, const Dim& b);
  /// Nothing unless the formulas divide without a rest.
  friend std::optional<Dim> exactQuotient(const Dim& a, const Dim& b);
  std::strong_ordering operator<=>(const Dim& other) const;
  bool operator==(const Dim& other) const { return std::is_eq(*this <=> other); }

  bool varies() const { return !terms_.empty(); }
  const std::vector<Term>& terms() const { return terms_; }
  int64_t constant() const { return constant_; }
  /// The symbol, if it is nothing else.
  std::optional<Symbol> asSymbol() const;

  /// Encloses every value, but is not always tight.
  Interval range() const;
  /// The room that an axis of this extent gets. If it varies that is at least 2, so that no code
  /// takes it for an empty axis or for one that broadcasts.
  int64_t capacity() const;

  Dim substitute(const std::function<Dim(const Symbol&)>& valueOf) const;
  int64_t at(const Point& point) const;
  /// Adds those that `symbols` lacks, and keeps it sorted.
  void collect(std::vector<Symbol>& symbols) const;

 private:
  explicit Dim(Factor factor);
  explicit Dim(Term term) : terms_{std::move(term)} {}

  std::vector<Term> terms_;  // Sorted by their factors, which differ, and with no zero scale.
  int64_t constant_ = 0;
};

Dim floorDiv(const Dim& a, int64_t divisor);
Dim minOf(const Dim& a, const Dim& b);
std::optional<Dim> exactQuotient(const Dim& a, const Dim& b);
inline Dim ceilDiv(const Dim& a, int64_t divisor) { return floorDiv(a + (divisor - 1), divisor); }
inline Dim maxOf(const Dim& a, const Dim& b) { return 0 - minOf(0 - a, 0 - b); }

/// Whether `a <= b` at every point, as far as their ranges show.
inline bool isAtMost(const Dim& a, const Dim& b) { return (a - b).range().highest <= 0; }

using Shape = std::vector<int64_t>;

/// The extents of a tensor's axes.
struct Dims : std::vector<Dim> {
  using vector::vector;
  Dims(const Shape& shape) : vector(shape.begin(), shape.end()) {}

  bool varies() const;
  Dim product() const;
  Shape capacities() const;
  Dims substitute(const std::function<Dim(const Symbol&)>& valueOf) const;
  Shape at(const Point& point) const;
};

/// Two extents that an operator needs equal, and that only a run can compare.
class UnprovenEquality : public Error {
 public:
  UnprovenEquality(Dim first, Dim second);

  Dim first;
  Dim second;
};

/// False if they are different numbers. Throws an UnprovenEquality for any other difference.
bool agree(const Dim& a, const Dim& b);

}  // namespace hone
