#include "compiler/loops/index.h"

#include <array>

#include "tests/support/graphs.h"

namespace hone::test {
namespace {

using Point = std::array<int64_t, 3>;
constexpr Point kExtents{7, 4, 12};

/// An index beside plain arithmetic that computes the same.
struct Twin {
  Index index;
  std::function<int64_t(const Point&)> value;
};

Twin randomTwin(Random& random, int depth) {
  if (depth == 0) {
    const int var = random.below(3);
    return {Var{var, kExtents[var]}, [var](const Point& point) { return point[var]; }};
  }
  const Twin a = randomTwin(random, depth - 1);
  const int64_t k = random.pick<int64_t>({1, 2, 3, 4, 6, 8, 12, 28});
  const int64_t shift = random.below(9) - 4;
  switch (random.below(5)) {
    case 0:
      return {a.index / k, [=](const Point& p) { return floorDiv(a.value(p), k); }};
    case 1:
      return {a.index % k, [=](const Point& p) { return floorMod(a.value(p), k); }};
    case 2:
      return {a.index * shift + k, [=](const Point& p) { return a.value(p) * shift + k; }};
    case 3:
      return {a.index / k * k + a.index % k, a.value};
    default:
      break;
  }
  const Twin b = randomTwin(random, depth - 1);
  return {a.index * k + b.index + shift,
          [=](const Point& p) { return a.value(p) * k + b.value(p) + shift; }};
}

TEST(Index, SimplificationKeepsEveryValueWithinItsRange) {
  for (int seed = 0; seed < 600; ++seed) {
    Random random(seed);
    const Twin twin = randomTwin(random, 1 + seed % 5);
    const Index swapped =
        twin.index.substitute({{2, Index(Var{1, 4}) * 2 + 1}, {1, Index(Var{2, 12}) / 3}});
    const Interval range = twin.index.range();
    for (int64_t i = 0; i < kExtents[0] * kExtents[1] * kExtents[2]; ++i) {
      const Point point{i % 7, i / 7 % 4, i / 28};
      const auto valueOf = [&](int var) { return point[var]; };
      const int64_t want = twin.value(point);
      ASSERT_EQ(twin.index.evaluate(valueOf), want) << "seed " << seed << ": " << print(twin.index);
      ASSERT_TRUE(range.lowest <= want && want <= range.highest) << "seed " << seed;
      ASSERT_EQ(swapped.evaluate(valueOf), twin.value({point[0], point[2] / 3, point[1] * 2 + 1}))
          << "seed " << seed;
    }
  }
}

TEST(Index, AReshapeCostsNoDivision) {
  const Index offset = flatten(axesOver({6, 35}), {6, 35});
  EXPECT_EQ(print(flatten(unflatten(offset, {10, 3, 7}), {10, 3, 7})), "i0*35 + i1");
}

TEST(Index, BoundsThatAreDecidedDisappear) {
  const Index i = Var{0, 8};
  EXPECT_EQ(print(simplify({{i, 0, 8}, {i + 1, 2, 20}, {i, -3, 6}}).value_or(Bounds())),
            "1 <= i0 < 6");
  EXPECT_FALSE(simplify({{i, 8, 10}}));
  EXPECT_FALSE(simplify({{i, 0, 3}, {i, 3, 8}}));
}

}  // namespace
}  // namespace hone::test
