#include "compiler/ops/winograd_transforms.h"

#include <array>
#include <cmath>
#include <numbers>

namespace hone {
namespace {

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

/// Toom and Cook's construction. The points come in pairs of opposite sign, which share most of
/// their arithmetic. Then comes 0, if their number is even, and last infinity.
class FittedPoints {
 public:
  explicit FittedPoints(int points) : hasZero_(points % 2 == 0) {
    const std::array<std::vector<double>, 6> pairsFromThreePoints{
        {{0.625}, {1}, {0.375, 1.25}, {0.625, 1.5}, {0.25, 0.75, 2}, {0.5, 1, 2}}};
    pairs_ = pairsFromThreePoints.at(points - 3);
  }

  Terms input(const Terms& values) const {
    Terms results;
    for (const double point : pairs_) {
      const Polynomial others = vanishingBut(point);
      const Expr shifted = weighted(values, others, 1);
      const Expr scaled = scale(weighted(values, others, 0), point);
      results.insert(results.end(), {shifted + scaled, shifted - scaled});
    }
    if (hasZero_) results.push_back(weighted(values, vanishingBut(0), 0));
    results.push_back(weighted(values, vanishingBut(0), hasZero_ ? 1 : 0));
    return results;
  }

  Terms weights(const Terms& taps) const {
    Terms results;
    for (const double magnitude : pairs_) {
      for (const double point : {magnitude, -magnitude}) {
        const double divisor = 2 * point * valueOf(vanishingBut(magnitude), point);
        Polynomial powers(taps.size());
        for (int i = 0; i < count(taps); ++i) powers[i] = std::pow(point, i) / divisor;
        results.push_back(weighted(taps, powers, 0));
      }
    }
    if (hasZero_) results.push_back(taps[0] * (1 / vanishingBut(0)[0]));
    results.push_back(taps.back());
    return results;
  }

  Terms output(const Terms& products, int outputs) const {
    std::array<Terms, 2> byParity;
    for (size_t i = 0; i < pairs_.size(); ++i) {
      byParity[0].push_back(products[2 * i] + products[2 * i + 1]);
      byParity[1].push_back(products[2 * i] - products[2 * i + 1]);
    }
    Terms results;
    for (int power = 0; power < outputs; ++power) {
      Terms terms = byParity[power % 2];
      Polynomial factors;
      for (const double point : pairs_) factors.push_back(std::pow(point, power));
      if (power == 0 && hasZero_) terms.push_back(products[products.size() - 2]);
      if (power + 1 == outputs) terms.push_back(products.back());
      factors.resize(terms.size(), 1);
      results.push_back(weighted(terms, factors, 0));
    }
    return results;
  }

 private:
  using Polynomial = std::vector<double>;  ///< From the constant term up.

  static Expr scale(const Expr& value, double factor) {
    return factor == 1 ? value : value * factor;
  }

  /// From the last factor, which is mostly 1, so that each further term is one multiply-add.
  static Expr weighted(const Terms& values, const Polynomial& factors, int first) {
    Expr sum;
    for (int i = count(factors) - 1; i >= 0; --i) {
      if (factors[i] == 0) continue;
      const Expr term = scale(values[first + i], factors[i]);
      sum = sum ? sum + term : term;
    }
    return sum;
  }

  static double valueOf(const Polynomial& polynomial, double x) {
    double value = 0;
    for (int i = count(polynomial) - 1; i >= 0; --i) value = value * x + polynomial[i];
    return value;
  }

  /// Its roots are the finite points, but for `spared` and its negative.
  Polynomial vanishingBut(double spared) const {
    Polynomial product = hasZero_ && spared != 0 ? Polynomial{0, 1} : Polynomial{1};
    for (const double point : pairs_) {
      if (point == spared) continue;
      product.insert(product.begin(), 2, 0);
      for (size_t i = 0; i + 2 < product.size(); ++i) product[i] -= point * point * product[i + 2];
    }
    return product;
  }

  bool hasZero_;
  std::vector<double> pairs_;
};

}  // namespace

BilinearLevel winogradLevel(int outputs, int taps, WinogradPoints points) {
  const int size = outputs + taps - 1;
  const auto levelOf = [&](Transform input, Transform weights, Transform output) {
    return BilinearLevel{
        size, taps, size, outputs, std::move(input), std::move(weights), std::move(output)};
  };
  if (points == WinogradPoints::Fitted) {
    const FittedPoints fitted(size);
    return levelOf([=](const Terms& values) { return fitted.input(values); },
                   [=](const Terms& values) { return fitted.weights(values); },
                   [=](const Terms& values) { return fitted.output(values, outputs); });
  }
  if (outputs == 2) return levelOf(transformInput, transformWeights2, transformOutput);
  if (points == WinogradPoints::Balanced)
    return levelOf(balancedInput, balancedWeights, balancedOutput);
  return levelOf(transformInput, transformWeights4, transformOutput);
}

double errorGrowthOf(int points) {
  // From the norms of the transforms' rows, for operands that are independent and equal in size.
  constexpr std::array kGrowthFromOnePoint{1.0, 1.0, 1.1, 1.4, 2.1, 2.9, 5.1, 6.8};
  return kGrowthFromOnePoint.at(points - 1);
}

}  // namespace hone
