// Operators that write to computed places, or find them.

#include <limits>

#include "compiler/frontend/compose/extents.h"
#include "compiler/frontend/compose/ordering.h"
#include "compiler/frontend/compose/scatter.h"
#include "compiler/frontend/tflite/node.h"

namespace hone {
namespace {

Value convertScatterIntoZeros(const TfliteNode& node) {
  const Value result =
      scatterNd(node[1].like(0).broadcast(node.formulas(2)), node[0], node[1], "add");
  checkCoordinates(node[0], result.dims(), 0, Negatives::Refused);
  return result;
}

Value convertSparseToDense(const TfliteNode& node) {
  const Value indices = node[0].rank() < 2 ? node[0].reshape({-1, 1}) : node[0];
  const Value result = scatterNd(node[3].reshape({}).broadcast(node.formulas(1)), indices,
                                 node[2].broadcast({indices.dim(0)}), "");
  checkCoordinates(indices, result.dims(), 0, Negatives::Refused);
  return result;
}

/// Combines the rows of input 0 that have the same number in input 1. A negative one drops its row.
Value bySegments(const TfliteNode& node, const Dim& segments, const Value& start,
                 std::string_view combine) {
  const Dims data = node[0].dims();
  require(node[1].rank() <= node[0].rank(), "segments {} do not fit data {}", print(node[1].dims()),
          print(data));
  Dims shape(data.begin() + node[1].rank(), data.end());
  shape.insert(shape.begin(), segments);
  const Value numbers = node[1].cast(DType::Int64);
  const Value targets = select(less(numbers, 0.0), node.builder.extent(segments), numbers);
  return scatterNd(start.broadcast(shape), targets.unsqueeze(-1), node[0], combine);
}

Value convertSegmentSum(const TfliteNode& node) {
  const Value numbers = node[1].reshape({-1});
  const Value rises =
      numbers - numbers.pad(0, 1, 0, numbers.like(0)).sliceWithin(0, 0, numbers.dim(0));
  const Value most = minimum(node.builder.iota(numbers.dim(0), numbers.dtype()), 1);
  node.builder.checkAll(minimum(lessEqual(0.0, rises), lessEqual(rises, most)),
                        "the segments do not count up from 0");
  const Value segments = maximum(node[1].reduce("reduce_max", {0}), -1) + 1;
  return bySegments(node, extentOf(segments), node[0].like(0), "add");
}

TfliteConverter unsortedSegments(std::string_view combine) {
  return {[=](const TfliteNode& node) {
    const DType dtype = node[0].dtype();
    require(dtype == DType::Float32 || dtype == DType::Int32, "it takes float32 or int32");
    const double highest = isFloat(dtype) ? double{std::numeric_limits<float>::max()} : INT32_MAX;
    const std::map<std::string_view, double> starts{
        {"add", 0}, {"mul", 1}, {"min", highest}, {"max", isFloat(dtype) ? -highest : INT32_MIN}};
    node.builder.checkAll(less(node[1], node[2].reshape({}).cast(node[1].dtype())),
                          "a segment is out of range");
    return bySegments(node, extentOf(node[2]), node[0].like(starts.at(combine)), combine);
  }};
}

/// A start that would let the update overhang is moved back.
Value convertUpdateSlice(const TfliteNode& node) {
  const Value x = node[0];
  const Values starts = numbersOf(node[2]);
  require(count(starts) == x.rank() && node[1].rank() == x.rank(),
          "the update and its start do not fit {}", print(x.dims()));
  if (node[1].isEmpty()) return x;
  Builder& builder = node.builder;
  Value update = node[1];
  Value isInside = builder.scalar(DType::Bool, 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim length = node[1].dim(axis);
    if (length == x.dim(axis)) continue;
    builder.requireAtMost(length, x.dim(axis));
    const Value first =
        clamp(starts[axis].cast(DType::Int64), 0.0, builder.extent(x.dim(axis) - length));
    const Value source = builder.iota(x.dim(axis)) - first;
    const Value holds = minimum(lessEqual(0.0, source), less(source, builder.extent(length)));
    update = update.gather(axis, source);
    isInside = minimum(isInside, holds.along(axis, x.rank()));
  }
  return select(isInside, update, x);
}

Values convertDistinct(const TfliteNode& node) {
  const Unique unique = uniqueRows(node[0].reshape({-1}), false);
  return {unique.rows, unique.inverse.cast(node.outputs.back().dtype)};
}

}  // namespace

TfliteConverters tfliteScatterConverters() {
  return {
      {"DYNAMIC_UPDATE_SLICE", forAnyType(convertUpdateSlice)},
      {"SCATTER_ND", {convertScatterIntoZeros}},
      {"SEGMENT_SUM", {convertSegmentSum}},
      {"SPARSE_TO_DENSE", forAnyType(convertSparseToDense)},
      {"UNIQUE", forAnyType(convertDistinct)},
      {"UNSORTED_SEGMENT_MAX", unsortedSegments("max")},
      {"UNSORTED_SEGMENT_MIN", unsortedSegments("min")},
      {"UNSORTED_SEGMENT_PROD", unsortedSegments("mul")},
      {"UNSORTED_SEGMENT_SUM", unsortedSegments("add")},
      {"WHERE",
       {[](const TfliteNode& node) { return coordinatesOfTrue(node[0]).transpose({1, 0}); }}},
  };
}

}  // namespace hone
