// Winograd's minimal filtering F(2x2, 3x3) and F(4x4, 3x3): Y = A^T [(G g G^T) . (B^T d B)] A.
#pragma once

#include <functional>

#include "compiler/loops/program.h"

namespace hone {

/// The points of F(4x4, 3x3), besides 0 and infinity. F(2x2, 3x3) always has 1 and -1.
enum class WinogradPoints : uint8_t {
  Integers,  ///< 1, 2 and their negatives.
  Balanced,  ///< The root of 2, its inverse and their negatives, which magnify rounding half as
             ///< much.
};

struct WinogradConv {
  std::string name;
  int data = 0;     ///< A stage `[batch, row, column, channel]`, with its padding.
  int weights = 0;  ///< A stage `[3, 3, channel, filter]`.
  Shape result;
  int outputTile = 2;
  WinogradPoints points = WinogradPoints::Integers;
};

/// The product of the transformed operands, over the channels. a and b count the points of a tile.
struct WinogradProduct {
  Shape shape;  ///< `[tile, a, b, filter]`
  int64_t depth = 0;
  int input = 0;    ///< A stage `[tile, a, b, channel]`.
  int weights = 0;  ///< A stage `[a, b, channel, filter]`.
  Indices inInput;  ///< The elements of those that a term takes.
  Indices inWeights;
};

/// Adds the transforms around the stage that `multiply` adds, and returns an element of the result.
Expr expandWinograd(Program& program, const WinogradConv& conv,
                    const std::function<int(const WinogradProduct&)>& multiply);

/// The stages of the transforms that run, by the name of their convolution; -1 if there are none.
struct WinogradStages {
  WinogradStages(const Program& program, const std::string& name);

  int padded;         ///< [batch, row, column, channel], in whole tiles.
  int inputColumns;   ///< [tile, a, column, channel]: transformed down the columns.
  int input;          ///< [tile, a, b, channel]
  int product;        ///< [tile, a, b, filter]
  int outputColumns;  ///< [tile, row, b, filter]
};

/// The output tiles that may pay for a result of this shape. 1 is the direct algorithm.
std::vector<int64_t> winogradTilesFor(const Shape& result);

/// Which of them a rough estimate of time prefers.
int64_t preferredWinogradTile(const Shape& result, int64_t channels);

}  // namespace hone
