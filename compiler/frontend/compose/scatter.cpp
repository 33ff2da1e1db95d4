#include "compiler/frontend/compose/scatter.h"

#include "compiler/support/error.h"

namespace hone {
namespace {

Value fromStart(const Value& indices, const Operand& extent) {
  return select(less(indices, 0.0), indices + extent, indices);
}

/// For each of `extent` positions along axis 1, the last update that targets it, or -1.
Value lastUpdates(const Value& targets, int64_t extent) {
  Builder& builder = targets.builder();
  const int64_t updates = targets.extent(1);
  const int64_t inner = targets.extent(2);
  if (!targets.isKnown() || targets.extent(0) * extent * inner > kMostGeneratedElements) {
    const Value hits = equal(targets.unsqueeze(1), builder.iota(extent).along(1, 4));
    return select(hits, builder.iota(updates, DType::Int32).along(2, 4), -1)
        .reduce("reduce_max", {2}, false);
  }
  const Tensor known = targets.tensor();
  Shape last(targets.extent(0) * extent * inner, -1);
  for (int64_t i = 0; i < targets.elements(); ++i) {
    if (const int64_t target = known.integer(i); target >= 0 && target < extent)
      last[(i / (updates * inner) * extent + target) * inner + i % inner] = i / inner % updates;
  }
  return builder.integers(last, DType::Int32).reshape({-1, extent, inner});
}

/// Scatters along the middle one of three axes. The last axis of `targets` may broadcast.
Value scatterAlongMiddle(const Value& data, const Value& targets, const Value& updates,
                         std::string_view combine) {
  if (updates.elements() == 0 || data.elements() == 0) return data;
  if (combine.empty()) {
    const Value last = lastUpdates(targets, data.extent(1));
    return select(less(last, 0.0), data,
                  updates.op("gather_elements", {last.broadcast(data.shape())}, {{"axis", {1}}}));
  }
  const bool accumulates = combine == "add" || combine == "mul";
  const Value idle = accumulates ? data.like(combine == "mul" ? 1 : 0) : data.unsqueeze(2);
  const Value hits = equal(targets.unsqueeze(1), data.builder().iota(data.extent(1)).along(1, 4));
  const std::string reducer = combine == "add"   ? "sum"
                              : combine == "mul" ? "prod"
                                                 : std::string(combine);
  return binary(combine, data,
                select(hits, updates.unsqueeze(1), idle).reduce("reduce_" + reducer, {2}, false));
}

}  // namespace

Value scatterElements(const Value& data, const Value& indices, const Value& updates, int64_t axis,
                      std::string_view combine) {
  require(indices.shape() == updates.shape() && indices.rank() == data.rank(),
          "indices {} and updates {} do not fit data {}", print(indices.shape()),
          print(updates.shape()), print(data.shape()));
  axis = normalizeAxis(axis, data.rank());
  Value targets = fromStart(indices.cast(DType::Int64), static_cast<double>(data.extent(axis)));
  Value values = updates;
  for (int other = 0; other < data.rank(); ++other) {
    const int64_t missing = other == axis ? 0 : data.extent(other) - indices.extent(other);
    targets = targets.pad(other, 0, missing, targets.like(-1));
    values = values.pad(other, 0, missing, values.like(0));
  }
  const auto inThree = [&](const Value& x) {
    const auto at = x.shape().begin() + axis;
    return x.reshape(
        {elementCount({x.shape().begin(), at}), *at, elementCount({at + 1, x.shape().end()})});
  };
  return scatterAlongMiddle(inThree(data), inThree(targets), inThree(values), combine)
      .reshape(data.shape());
}

Value scatterNd(const Value& data, const Value& indices, const Value& updates,
                std::string_view combine) {
  const int64_t addressed = indices.extent(-1);
  require(addressed <= data.rank(), "indices {} do not address data {}", print(indices.shape()),
          print(data.shape()));
  Builder& builder = data.builder();
  const Shape outer(data.shape().begin(), data.shape().begin() + addressed);
  Shape strides;
  for (auto axis = outer.begin(); axis != outer.end(); ++axis)
    strides.push_back(elementCount({axis + 1, outer.end()}));
  const Value extents = builder.integers(outer);
  const Value coordinates = fromStart(indices.cast(DType::Int64), extents);
  // One coordinate that is out of range makes the whole sum negative.
  const Value targets =
      select(minimum(lessEqual(0.0, coordinates), less(coordinates, extents)),
             coordinates * builder.integers(strides), -static_cast<double>(kMaxElements))
          .reduce("reduce_sum", {-1})
          .reshape({1, -1, 1});
  const int64_t inner = elementCount({data.shape().begin() + addressed, data.shape().end()});
  return scatterAlongMiddle(data.reshape({1, elementCount(outer), inner}), targets,
                            updates.reshape({1, targets.extent(1), inner}), combine)
      .reshape(data.shape());
}

}  // namespace hone
