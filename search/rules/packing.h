#pragma once

#include "search/rules/register_tile.h"

namespace hone {

/// Lays constant operands out in the order that the tile reads them, and chooses which of the
/// others to copy into such an order.
void packOperands(Draft& draft, int id, const RegisterTile& tile);

/// Chooses whether to fetch packed constants ahead, since they come from memory. The tiles of
/// `rows` results use one panel before any uses the next. Call it after the stage is arranged.
void choosePrefetch(Draft& draft, int id, int64_t rows);

/// Chooses whether a reduction that walks a cache, and does little with each row, fetches it ahead.
void chooseCachePrefetch(Draft& draft, int id);

}  // namespace hone
