#include "compiler/frontend/compose/ordering.h"

#include "compiler/frontend/compose/math.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

/// The positions of the `k` largest keys along the last axis. Each key is ranked by counting those
/// that come before it, which needs no sequence of steps.
Value largestByCounting(const Value& keys, int64_t k) {
  Builder& builder = keys.builder();
  const Value position = builder.iota(keys.extent(-1), DType::Int32);
  const Value other = keys.unsqueeze(-1);
  const Value own = keys.unsqueeze(-2);
  const Value ahead =
      select(less(position.unsqueeze(-1), position), lessEqual(own, other), less(own, other));
  const Value rank = ahead.cast(DType::Int32).reduce("reduce_sum", {-2});
  return select(equal(rank, builder.iota(k, DType::Int32).unsqueeze(-1)), position, 0.0)
      .reduce("reduce_sum", {-1}, false);
}

Value take(const Value& x, const Value& positions) {
  return x.op("gather_elements", {positions}, {{"axis", {x.rank() - 1}}});
}

/// Counting is quadratic, so a long row goes through rounds that keep the best of each chunk.
Value largestOfRows(const Value& keys, int64_t k) {
  const int64_t chunk = std::max<int64_t>(4 * k, 32);
  if (keys.extent(1) <= 2 * chunk) return largestByCounting(keys, k);
  Builder& builder = keys.builder();
  const Dim rows = keys.dim(0);
  const int64_t chunks = ceilDiv(keys.extent(1), chunk);
  const Value lowest =
      isFloat(keys.dtype())
          ? keys.like(-HUGE_VAL)
          : builder.integers({lowestInteger(keys.dtype())}, keys.dtype()).reshape({});
  const Value padded = keys.pad(1, 0, chunks * chunk - keys.extent(1), lowest);
  const Value starts =
      builder.iota(chunks, DType::Int32).unsqueeze(-1) * static_cast<double>(chunk);
  const Value kept = (largestByCounting(padded.reshape({rows, chunks, chunk}), k) + starts)
                         .reshape({rows, chunks * k});
  return take(kept, largestOfRows(take(padded, kept), k));
}

}  // namespace

Value argExtremum(const Value& x, int64_t axis, bool largest, bool last) {
  require(x.dim(axis) != 0, "an empty axis has no extreme element");
  x.builder().requireAtMost(1, x.dim(axis));
  const Value positions = x.builder().iota(x.dim(axis), DType::Int32).along(axis, x.rank());
  const Value extreme = reduceAnyType(x, largest ? "reduce_max" : "reduce_min", {axis}, true);
  return select(equal(x, extreme), positions,
                x.builder().extent(last ? 0 : x.dim(axis) - 1, DType::Int32))
      .reduce(last ? "reduce_max" : "reduce_min", {axis})
      .cast(DType::Int64);
}

Values topK(const Value& x, int64_t axis, int64_t k, bool largest) {
  require(k >= 0 && k <= x.extent(axis), "k is {}, but the axis has {} elements", k,
          x.extent(axis));
  const Value rows = x.moveAxis(axis, -1);
  Value keys = rows.reshape({-1, rows.extent(-1)});
  if (isFloat(x.dtype())) keys = select(equal(keys, keys), keys, HUGE_VAL);
  if (!largest) keys = isFloat(x.dtype()) ? negate(keys) : binary("xor", keys, -1);
  Dims shape = rows.dims();
  shape.back() = k;
  const Value positions =
      (k == 0 ? keys.slice(1, 0, 0).cast(DType::Int32) : largestOfRows(keys, k)).reshape(shape);
  return {take(rows, positions).moveAxis(-1, axis),
          positions.cast(DType::Int64).moveAxis(-1, axis)};
}

Value cumulative(Value x, std::string_view op, int64_t axis, bool exclusive, bool reverse) {
  const Dim extent = x.dim(axis);
  const Value identity = x.like(op == "mul" ? 1 : 0);
  const auto shifted = [&](int64_t by) {
    return x.pad(axis, reverse ? 0 : by, reverse ? by : 0, identity)
        .slice(axis, reverse ? by : 0, extent);
  };
  if (exclusive) x = shifted(1);
  // Each step doubles the number of terms in every element.
  for (int64_t by = 1; by < extent.capacity(); by *= 2) x = binary(op, x, shifted(by));
  return x;
}

}  // namespace hone
