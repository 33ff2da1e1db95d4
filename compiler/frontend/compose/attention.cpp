#include "compiler/frontend/compose/attention.h"

#include <cmath>

#include "compiler/frontend/compose/shapes.h"
#include "compiler/support/error.h"

namespace hone {

Value byHeads(const Value& x, int64_t heads) {
  if (x.rank() == 4) {
    require(heads == 0 || heads == x.extent(1), "an input has {} heads, not {}", x.extent(1),
            heads);
    return x;
  }
  require(x.rank() == 3 && heads > 0, "an input needs 4 axes, or 3 and a number of heads");
  return x.reshape({x.dim(0), x.dim(1), heads, floorDiv(x.dim(2), heads)}).moveAxis(2, 1);
}

Value likeInput(const Value& y, const Value& input) {
  return input.rank() == 4 ? y : y.moveAxis(1, 2).reshape({y.dim(0), y.dim(2), -1});
}

Value sharedBy(const Value& query, const Value& x) {
  require(x.extent(1) > 0 && query.extent(1) % x.extent(1) == 0,
          "{} query heads cannot share {} key heads", query.extent(1), x.extent(1));
  return x.stretch(1, query.extent(1) / x.extent(1));
}

Value withFinitePadding(const Value& x, const Value& isValid) {
  // In the order of a projection, so that it fuses with one.
  const Value rows = x.moveAxis(1, 2);
  const Value stays = maximum(isValid.unsqueeze(2).unsqueeze(3), less(rows.op("abs"), HUGE_VAL));
  return select(stays, rows, 0.0).moveAxis(2, 1);
}

float usualScale(const Value& query) { return 1 / std::sqrt(static_cast<float>(query.extent(3))); }

Value scoresOf(const Value& query, const Value& keys, float scale) {
  return query.op("matmul", {sharedBy(query, keys).moveAxis(2, 3)}) * scale;
}

Value softlyCapped(const Value& scores, float cap) {
  return cap > 0 ? (scores / cap).op("tanh") * cap : scores;
}

Value rotate(const Value& x, const Value& cosines, const Value& sines, int64_t half,
             bool isInterleaved) {
  const Value a = x.slice(3, 0, half, isInterleaved ? 2 : 1);
  const Value b = x.slice(3, isInterleaved ? 1 : half, half, isInterleaved ? 2 : 1);
  const Value cosine = cosines.slice(-1, 0, half).unsqueeze(-3);
  const Value sine = sines.slice(-1, 0, half).unsqueeze(-3);
  const Values turned{a * cosine - b * sine, a * sine + b * cosine};
  const Value rotated = isInterleaved
                            ? stack(turned, -1).reshape({x.dim(0), x.dim(1), x.dim(2), 2 * half})
                            : concat(turned, 3);
  return concat({rotated, x.slice(3, 2 * half, x.extent(3) - 2 * half)}, 3);
}

}  // namespace hone
