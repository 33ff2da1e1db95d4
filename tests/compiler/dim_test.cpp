#include "compiler/support/dim.h"

#include "tests/support/graphs.h"
#include "tests/support/kernel_checker.h"

namespace hone::test {
namespace {

constexpr std::array kTestSymbols{Symbol{0, {0, 9}}, Symbol{1, {1, 6}}};

/// A formula, and the same arithmetic on plain numbers.
struct Formula {
  Dim dim;
  std::function<int64_t(const Point&)> value;
};

Formula randomFormula(Random& random, int depth) {
  if (depth == 0) {
    const int64_t leaf = random.pick<int64_t>({0, 0, 1, 1, -3, 2, 4, 7});
    if (leaf == 0 || leaf == 1)
      return {Dim(kTestSymbols.at(leaf)), [leaf](const Point& at) { return at[leaf]; }};
    return {leaf, [leaf](const Point&) { return leaf; }};
  }
  const Formula a = randomFormula(random, depth - 1);
  const Formula b = randomFormula(random, depth - 1);
  const int64_t divisor = random.pick<int64_t>({2, 3, 4, 6});
  return random.pick<Formula>({
      {a.dim + b.dim, [=](const Point& at) { return a.value(at) + b.value(at); }},
      {a.dim - b.dim, [=](const Point& at) { return a.value(at) - b.value(at); }},
      {a.dim * b.dim, [=](const Point& at) { return a.value(at) * b.value(at); }},
      {minOf(a.dim, b.dim), [=](const Point& at) { return std::min(a.value(at), b.value(at)); }},
      {floorDiv(a.dim, divisor), [=](const Point& at) { return floorDiv(a.value(at), divisor); }},
  });
}

std::optional<Dim> parseTestDim(std::string_view text) {
  return parseDim(text,
                  [](std::string_view name) { return Dim(kTestSymbols.at(name == "n0" ? 0 : 1)); });
}

TEST(Dims, KeepTheirValuesRangesAndText) {
  for (int seed = 0; seed < seedCount(300); ++seed) {
    Random random(seed);
    const Formula formula = randomFormula(random, 1 + seed % 3);
    SCOPED_TRACE(print(formula.dim));
    const std::optional<Dim> parsed = parseTestDim(print(formula.dim));
    ASSERT_EQ(parsed, formula.dim);
    for (int64_t i = 0; i < 60; ++i) {
      const Point at{i % 10, 1 + i / 10};
      ASSERT_EQ(formula.dim.at(at), formula.value(at));
      ASSERT_GE(formula.value(at), formula.dim.range().lowest);
      ASSERT_LE(formula.value(at), formula.dim.range().highest);
    }
  }
}

TEST(Dims, SpellingsOfOneExtentAreEqual) {
  EXPECT_EQ(parseTestDim("((n0+1)//2+1)//2"), parseTestDim("(n0+3)//4"));
  EXPECT_EQ(parseTestDim("(4*n0+5)//2"), parseTestDim("2*(n0+1)"));
  EXPECT_EQ(parseTestDim("(n0*n1+n1*n1)*6/(2*n0+2*n1)"), parseTestDim("3*n1"));
  EXPECT_EQ(parseTestDim("min(n0,9)"), parseTestDim("n0"));
  EXPECT_EQ(parseTestDim("(n0+1)/n1"), std::nullopt);
}

}  // namespace
}  // namespace hone::test
