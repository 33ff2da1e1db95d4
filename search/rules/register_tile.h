#pragma once

#include "compiler/ops/op.h"
#include "search/rules/draft.h"

namespace hone {

/// The results of a reduction that stay in registers together: `rows` by `width`.
struct RegisterTile {
  int rowAxis = -1;  ///< -1 if the stage has only one axis to tile.
  int vectorAxis = 0;
  int64_t rows = 1;
  int64_t width = 1;
  int64_t lanes = 1;
  bool broadcasts = false;  ///< Its columns share an operand, as in a matrix product.

  int64_t stepOf(int axis) const { return axis == vectorAxis ? width : axis == rowAxis ? rows : 1; }

  /// The unrolled and vector loops over one tile.
  std::vector<Loop> innerLoops() const;
};

/// The axis along which a tile reuses its vector loads, or else the one before the vector axis.
int rowAxisOf(const Program& program, int id);

/// Chooses among the tiles that fit the target's registers, for runs of `rowExtent` rows.
RegisterTile chooseRegisterTile(Draft& draft, int id, int64_t rowExtent);

/// Chooses the unrolling of the reduction loops that surround one tile, and returns them.
std::vector<Loop> chooseReductionLoops(Draft& draft, int id, const RegisterTile& tile);

}  // namespace hone
