// Winograd's minimal filtering F(m, r) along one axis: m results of r taps from m + r - 1 products.
#pragma once

#include "compiler/ops/bilinear.h"

namespace hone {

constexpr int kMostWinogradPoints = 8;

/// Where the polynomials are evaluated. The first two are for F(4, 3), beside 0 and infinity; with
/// them F(2, 3) has 1 and -1.
enum class WinogradPoints : uint8_t {
  Integers,  ///< 1, 2 and their negatives.
  Balanced,  ///< The root of 2, its inverse and their negatives: half of the rounding error.
  Fitted,    ///< For any F(m, r): the short fractions that magnify rounding least.
};

BilinearLevel winogradLevel(int outputs, int taps, WinogradPoints points);

/// About how many times the worst result of a tile errs more than a direct sum, with fitted points.
double errorGrowthOf(int points);

}  // namespace hone
