#include "compiler/ops/winograd.h"

#include <numbers>

namespace hone {
namespace {

using Terms = std::vector<Expr>;
using Transform = Terms (*)(const Terms&);

Expr operator*(const Expr& value, double factor) { return value * floatLiteral(factor); }

Terms transformInput(const Terms& d) {
  if (d.size() == 4) return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
  const Expr even = d[4] - d[2] * 4;
  const Expr odd = d[3] - d[1] * 4;
  const Expr evenStep = d[4] - d[2];
  const Expr oddStep = d[3] - d[1];
  return {(d[0] - d[2]) * 4 + evenStep,
          even + odd,
          even - odd,
          evenStep + oddStep * 2,
          evenStep - oddStep * 2,
          (d[5] - d[3]) - oddStep * 4};
}

Terms transformWeights2(const Terms& g) {
  const Expr ends = g[0] + g[2];
  return {g[0], (ends + g[1]) * 0.5, (ends - g[1]) * 0.5, g[2]};
}

Terms transformWeights4(const Terms& g) {
  const Expr ends = g[0] + g[2];
  const Expr weighted = g[0] + g[2] * 4;
  return {g[0] * 0.25,
          (ends + g[1]) * (-1.0 / 6),
          (ends - g[1]) * (-1.0 / 6),
          (weighted + g[1] * 2) * (1.0 / 24),
          (weighted - g[1] * 2) * (1.0 / 24),
          g[2]};
}

Terms transformOutput(const Terms& m) {
  const Expr innerSum = m[1] + m[2];
  const Expr innerStep = m[1] - m[2];
  if (m.size() == 4) return {m[0] + innerSum, innerStep - m[3]};
  const Expr outerSum = m[3] + m[4];
  const Expr outerStep = m[3] - m[4];
  return {m[0] + innerSum + outerSum, innerStep + outerStep * 2, innerSum + outerSum * 4,
          innerStep + outerStep * 8 + m[5]};
}

constexpr double kRoot2 = std::numbers::sqrt2;

Terms balancedInput(const Terms& d) {
  const Expr innerEven = d[4] - d[2] * 2;
  const Expr innerOdd = d[3] - d[1] * 2;
  const Expr outerEven = d[4] - d[2] * 0.5;
  const Expr outerOdd = d[3] - d[1] * 0.5;
  return {(d[0] + d[4]) - d[2] * 2.5,          innerEven + innerOdd * (1 / kRoot2),
          innerEven - innerOdd * (1 / kRoot2), outerEven + outerOdd * kRoot2,
          outerEven - outerOdd * kRoot2,       (d[1] + d[5]) - d[3] * 2.5};
}

Terms balancedWeights(const Terms& g) {
  const Expr innerEven = g[0] + g[2] * 0.5;
  const Expr outerEven = g[0] + g[2] * 2;
  return {g[0],
          (innerEven + g[1] * (1 / kRoot2)) * (-2.0 / 3),
          (innerEven - g[1] * (1 / kRoot2)) * (-2.0 / 3),
          (outerEven + g[1] * kRoot2) * (1.0 / 6),
          (outerEven - g[1] * kRoot2) * (1.0 / 6),
          g[2]};
}

Terms balancedOutput(const Terms& m) {
  const Expr innerSum = m[1] + m[2];
  const Expr innerStep = (m[1] - m[2]) * (1 / kRoot2);
  const Expr outerSum = m[3] + m[4];
  const Expr outerStep = (m[3] - m[4]) * kRoot2;
  return {m[0] + innerSum + outerSum, innerStep + outerStep, innerSum * 0.5 + outerSum * 2,
          innerStep * 0.5 + (outerStep * 2 + m[5])};
}

struct Transforms {
  Transform input;
  Transform weights;
  Transform output;
};

Transforms transformsFor(const WinogradConv& conv) {
  if (conv.outputTile == 2) return {transformInput, transformWeights2, transformOutput};
  if (conv.points == WinogradPoints::Balanced)
    return {balancedInput, balancedWeights, balancedOutput};
  return {transformInput, transformWeights4, transformOutput};
}

/// Element `which` of the transform of `size` values. Once `which` is unrolled, no branch remains.
Expr transformed(Transform transform, int size, const Index& which,
                 const std::function<Expr(int)>& valueAt) {
  Terms values(size);
  for (int i = 0; i < size; ++i) values[i] = valueAt(i);
  const Terms results = transform(values);
  Expr chosen = results.back();
  for (int i = count(results) - 2; i >= 0; --i)
    chosen = guard({{which, i, i + 1}}, results[i], chosen);
  return chosen;
}

/// The tiles of a result, by image, row and column.
Shape gridOf(const Shape& out, int64_t size) {
  return {out[0], ceilDiv(out[1], size), ceilDiv(out[2], size)};
}

/// A rough time, in multiply-adds, with output tiles of `size`; 1 is the direct algorithm.
/// Larger tiles save arithmetic, but enlarge the weights, which come from memory on every run.
double estimateCost(const Shape& out, int64_t depth, int64_t size) {
  constexpr double kFetchPerWeight = 8;
  // Fetching and multiplying overlap, but for this share of the shorter one.
  constexpr double kUnhiddenShare = 0.3;
  constexpr double kPerTransformedValue = 8;
  // Fewer channels than this still take a whole vector.
  constexpr double kFewestChannels = 8;
  const auto tiles = static_cast<double>(elementCount(gridOf(out, size)));
  const auto points = static_cast<double>((size + 2) * (size + 2));
  const auto channels = static_cast<double>(depth);
  const auto filters = static_cast<double>(out.back());
  const double transforms = size > 1 ? kPerTransformedValue * tiles * points *
                                           (std::max(channels, kFewestChannels) + filters)
                                     : 0;
  const double weights = points * channels * filters;
  const double perWeight =
      std::max(tiles, kFetchPerWeight) + kUnhiddenShare * std::min(tiles, kFetchPerWeight);
  return weights * perWeight + transforms;
}

}  // namespace

Expr expandWinograd(Program& program, const WinogradConv& conv,
                    const std::function<int(const WinogradProduct&)>& multiply) {
  const Transforms transforms = transformsFor(conv);
  const int m = conv.outputTile;
  const int n = m + 2;
  const Shape& out = conv.result;
  const Shape grid = gridOf(out, m);
  const int64_t tiles = elementCount(grid);
  const int64_t channels = program[conv.weights].extent(2);
  const int64_t filters = out[3];
  const auto define = [&](const char* suffix, const Shape& shape, const auto& bodyAt) {
    return program.compute(conv.name + suffix, shape, bodyAt(axesOver(shape)));
  };

  const int padded =
      define(".tiles", {out[0], grid[1] * m + 2, grid[2] * m + 2, channels}, [&](const Indices& x) {
        return guard({{x[1], 0, out[1] + 2}, {x[2], 0, out[2] + 2}}, program.at(conv.data, x),
                     floatLiteral(0));
      });
  const int inputColumns = define(".in_columns", {tiles, n, n, channels}, [&](const Indices& x) {
    const Indices tile = unflatten(x[0], grid);
    return transformed(transforms.input, n, x[1], [&](int row) {
      return program.at(padded, {tile[0], tile[1] * m + row, tile[2] * m + x[2], x[3]});
    });
  });
  const int input = define(".in", {tiles, n, n, channels}, [&](const Indices& x) {
    return transformed(transforms.input, n, x[2], [&](int column) {
      return program.at(inputColumns, {x[0], x[1], column, x[3]});
    });
  });

  const int weightColumns =
      define(".weight_columns", {n, 3, channels, filters}, [&](const Indices& x) {
        return transformed(transforms.weights, 3, x[0], [&](int row) {
          return program.at(conv.weights, {row, x[1], x[2], x[3]});
        });
      });
  const int weights = define(".weights", {n, n, channels, filters}, [&](const Indices& x) {
    return transformed(transforms.weights, 3, x[1], [&](int column) {
      return program.at(weightColumns, {x[0], column, x[2], x[3]});
    });
  });

  const Indices p = axesOver({tiles, n, n, filters, channels});
  const int product = multiply({{tiles, n, n, filters},
                                channels,
                                input,
                                weights,
                                {p[0], p[1], p[2], p[4]},
                                {p[1], p[2], p[4], p[3]}});
  const int outputColumns = define(".out_columns", {tiles, m, n, filters}, [&](const Indices& x) {
    return transformed(transforms.output, n, x[1],
                       [&](int row) { return program.at(product, {x[0], row, x[2], x[3]}); });
  });
  const Indices y = axesOver(out);
  const Index tile = flatten({y[0], y[1] / m, y[2] / m}, grid);
  return transformed(transforms.output, n, y[2] % m, [&](int column) {
    return program.at(outputColumns, {tile, y[1] % m, column, y[3]});
  });
}

WinogradStages::WinogradStages(const Program& program, const std::string& name)
    : padded(program.find(name + ".tiles")),
      inputColumns(program.find(name + ".in_columns")),
      input(program.find(name + ".in")),
      product(program.find(name + ".product")),
      outputColumns(program.find(name + ".out_columns")) {}

std::vector<int64_t> winogradTilesFor(const Shape& result) {
  // F(4,3) quadruples the weights, which a few tiles cannot repay in time or in memory.
  constexpr int64_t kFewestLargeTiles = 8;
  if (elementCount(gridOf(result, 4)) < kFewestLargeTiles) return {1, 2};
  return {1, 2, 4};
}

int64_t preferredWinogradTile(const Shape& result, int64_t channels) {
  return std::ranges::min(winogradTilesFor(result), {},
                          [&](int64_t size) { return estimateCost(result, channels, size); });
}

}  // namespace hone
