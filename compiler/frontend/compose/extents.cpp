#include "compiler/frontend/compose/extents.h"

#include "compiler/frontend/compose/bounds.h"
#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/shape_extents.h"
#include "compiler/frontend/compose/shapes.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

/// A graph that bounds an extent only by more than this is taken not to mean it.
constexpr double kLargestDerivedBound = 1 << 24;

Value behindReshapes(Value value) {
  while (value.node().op == "reshape") value = value.builder()[value.node().inputs[0]];
  return value;
}

Value elementOf(const Value& any, int64_t position, int depthLeft) {
  const Value list = behindReshapes(any);
  const Node node = list.node();
  Values operands;
  for (const NodeId input : node.inputs) operands.push_back(list.builder()[input]);
  const auto goesAlong = [&](const Value& one) {
    return one.isSingle() || one.dims() == list.dims();
  };
  const bool mayLookInside = depthLeft > 0 && !list.isSingle() && !list.formulas();
  if (mayLookInside && node.op == "concat" && list.rank() == 1) {
    for (const Value& part : operands) {
      if (position < part.elements()) return elementOf(part, position, depthLeft - 1);
      position -= part.elements();
    }
  }
  if (mayLookInside && isElementwise(node) && std::ranges::all_of(operands, goesAlong)) {
    for (Value& one : operands) one = elementOf(one, one.isSingle() ? 0 : position, depthLeft - 1);
    return operands[0].op(node.op, {operands.begin() + 1, operands.end()}, node.attrs);
  }
  return list.reshape({-1}).slice(0, position, 1).reshape({});
}

/// Where some of `numbers` are known only at run time, and may then be 0 or -1.
Dims reshapedByData(const Value& x, const Values& numbers, Dims shape, const Shape& unknown,
                    bool zeroCopies) {
  Builder& builder = x.builder();
  const Dim all = x.dims().product();
  Values wanted;
  Value others = builder.extent(1);
  for (int axis = 0; axis < count(numbers); ++axis) {
    Value number = numbers[axis].cast(DType::Int64);
    if (zeroCopies && axis < x.rank())
      number = select(equal(number, 0.0), builder.extent(x.dim(axis)), number);
    others = others * number.op("abs");
    wanted.push_back(number);
  }
  // Each could take all the elements, or all the other axes of an empty tensor.
  int64_t whole = 1;
  for (const int64_t capacity : x.dims().capacities()) whole *= std::max<int64_t>(capacity, 1);
  // The bounds of a tensor multiply.
  const double room = std::pow(static_cast<double>(whole), count(unknown));
  const int64_t most = room <= kLargestDerivedBound || count(unknown) == 1
                           ? whole
                           : std::min(whole, builder.givenBound());
  for (const int64_t axis : unknown) {
    const Value rest = builder.extent(all) / maximum(others, 1);
    const Value extent = select(equal(wanted[axis], -1), rest, wanted[axis]);
    const std::optional<Dim> formula = extentFromShapes(extent);
    shape[axis] = formula ? *formula : builder.setExtent(extent, {0, most});
  }
  return shape;
}

Value lengthOfFloatRange(const Value& first, const Value& limit, const Value& step) {
  const Value steps =
      (limit.cast(DType::Float64) - first.cast(DType::Float64)) / step.cast(DType::Float64);
  first.builder().checkAll(equal(steps, steps), "its length is no number");
  return maximum(ceiling(steps), 0.0);
}

/// A double holds too few digits of the ends, and an int64 may not hold their distance.
Value lengthOfIntegerRange(const Value& first, const Value& limit, const Value& step) {
  const auto byDirection = [&](const Value& down, const Value& up) {
    if (step.isKnown()) return step.tensor().integer(0) < 0 ? down : up;
    return select(less(step, 0.0), down, up);
  };
  const Value low = byDirection(limit, first).cast(DType::Int64);
  const Value high = byDirection(first, limit).cast(DType::Int64);
  const Value stride = maximum(step.cast(DType::Int64).op("abs").cast(DType::UInt64), 1);
  const Value steps = (high.cast(DType::UInt64) - low.cast(DType::UInt64) - 1) / stride + 1;
  return select(less(low, high), steps.cast(DType::Int64), 0.0);
}

}  // namespace

std::optional<Dim> formulaOf(const Value& number) {
  const std::optional<Dims> formulas = number.formulas();
  return formulas ? std::optional(formulas->front()) : std::nullopt;
}

Values numbersOf(const Value& list) {
  constexpr int kDeepest = 6;
  constexpr int64_t kLongestList = 4096;
  require(list.elements() <= kLongestList,
          "a list of extents is longer than the limit of {}; export the model again", kLongestList);
  Values numbers;
  for (int64_t i = 0; i < list.elements(); ++i) numbers.push_back(elementOf(list, i, kDeepest));
  return numbers;
}

int64_t upperBoundOf(const Value& number, std::optional<int64_t> most) {
  const double highest = boundsOf(number).highest;
  if (!(highest <= kLargestDerivedBound)) return most ? *most : number.builder().givenBound();
  return std::min(static_cast<int64_t>(std::max(highest, 0.0)), most.value_or(kMaxElements));
}

Dim extentOf(const Value& number, std::optional<int64_t> most) {
  require(number.isSingle(), "an extent must be one number, not {}", print(number.dims()));
  if (const std::optional<Dim> formula = formulaOf(number)) return *formula;
  if (number.isKnown()) return number.cast(DType::Int64).tensor().integer(0);
  if (const std::optional<Dim> formula = extentFromShapes(number)) return *formula;
  Builder& builder = number.builder();
  const int64_t highest = upperBoundOf(number, most);
  const double lowest = std::clamp(boundsOf(number).lowest, 0.0, static_cast<double>(highest));
  return builder.remember(fmt::format("{} to {}", behindReshapes(number).id(), highest), [&] {
    return Dims{
        builder.setExtent(number.cast(DType::Int64), {static_cast<int64_t>(lowest), highest})};
  })[0];
}

Dims extentsOf(const Value& list, std::optional<int64_t> most) {
  require(!isFloat(list.dtype()), "a list of extents must hold integers");
  if (list.isKnown() && list.elements() <= kMostNodes) return list.tensor().integers();
  if (const std::optional<Dims> formulas = list.formulas()) return *formulas;
  Dims extents;
  for (const Value& number : numbersOf(list)) extents.push_back(extentOf(number, most));
  return extents;
}

Value reshapeTo(const Value& x, const Value& shape, bool zeroCopies) {
  constexpr const char* kMisfit = "the shape does not fit the number of elements; check the inputs";
  require(!isFloat(shape.dtype()), "a list of extents must hold integers");
  const bool isComputed = !shape.formulas();
  const Values numbers = isComputed ? numbersOf(shape) : Values();
  Dims to = isComputed ? Dims(numbers.size()) : extentsOf(shape);
  Shape unknown;
  for (int axis = 0; axis < count(to); ++axis) {
    const std::optional<Dim> formula = isComputed ? formulaOf(numbers[axis]) : to[axis];
    if (formula) to[axis] = zeroCopies && *formula == 0 && axis < x.rank() ? x.dim(axis) : *formula;
    if (!formula) unknown.push_back(axis);
  }
  if (unknown.empty()) return x.reshape(to);
  // The one extent that is open can only be what the others leave.
  if (const auto open = std::ranges::find(to, -1); open != to.end()) {
    unknown.push_back(open - to.begin());
  } else if (count(unknown) == 1) {
    to[unknown[0]] = -1;
    const Value reshaped = x.reshape(to);
    const Value given = numbers[unknown[0]].cast(DType::Int64);
    const bool mayCopy = zeroCopies && unknown[0] < x.rank();
    const Value meant =
        mayCopy ? select(equal(given, 0.0), x.builder().extent(x.dim(unknown[0])), given) : given;
    x.builder().requireAtRunTime(
        maximum(equal(given, -1), equal(meant, x.builder().extent(reshaped.dim(unknown[0])))),
        kMisfit);
    return reshaped;
  }
  to = reshapedByData(x, numbers, to, unknown, zeroCopies);
  if (x.dims().product() != 0) return x.reshape(to);
  // No kernel can be scheduled for extents of which one must be 0, so only a run requires that.
  x.builder().requireAtRunTime(equal(x.builder().extent(to.product()), 0.0), kMisfit);
  return x.like(0).broadcast(to);
}

Value expandTo(const Value& x, const Value& shape) {
  const Value full =
      x.withRank(static_cast<int>(std::min<int64_t>(shape.elements(), kMaxRank + 1)));
  const int skipped = full.rank() - static_cast<int>(shape.elements());
  Dims to = full.dims();
  const bool isComputed = !shape.formulas();
  const Values numbers = isComputed ? numbersOf(shape) : Values();
  const Dims given = isComputed ? Dims() : extentsOf(shape);
  for (int axis = skipped; axis < full.rank(); ++axis) {
    const int i = axis - skipped;
    if (isComputed && !numbers[i].formulas() && to[axis] != 1) {
      const Value number = numbers[i].cast(DType::Int64);
      x.builder().requireAtRunTime(
          maximum(equal(number, 1), equal(number, x.builder().extent(to[axis]))),
          "the shape does not broadcast with its operand; check the inputs");
    } else if (const Dim extent = isComputed ? extentOf(numbers[i]) : given[i]; extent != 1) {
      to[axis] = extent;
    }
  }
  return x.broadcast(to);
}

Value sliceComputed(const Value& x, int64_t axis, const Value& start, const Value& end,
                    int64_t step) {
  const auto followsShapes = [](const Value& at) {
    return at.builder().formulas.numbersOf(at.id()).has_value();
  };
  const auto formula = followsShapes(start) && followsShapes(end) ? extentFromShapes : formulaOf;
  const std::optional<Dim> fixedStart = formula(start);
  const std::optional<Dim> fixedEnd = formula(end);
  if (fixedStart && fixedEnd) return sliceRange(x, axis, *fixedStart, *fixedEnd, step);
  require(step != 0, "a step is zero");
  const int64_t capacity = x.dim(axis).capacity();
  if (capacity == 0) return x;
  step = std::clamp(step, -capacity, capacity);
  Builder& builder = x.builder();
  const Value extent = builder.extent(x.dim(axis));
  const auto clamped = [&](const Value& given, double lowest) {
    const Value at = given.cast(DType::Int64);
    return clamp(select(less(at, 0.0), at + extent, at), lowest, step < 0 ? extent - 1 : extent);
  };
  const Value first = clamped(start, 0);
  const Value last = clamped(end, step < 0 ? -1 : 0);
  const auto stride = static_cast<double>(std::abs(step));
  const Value span = maximum(step < 0 ? first - last : last - first, 0.0);
  const Dim length = extentOf((span + (stride - 1)) / stride, ceilDiv(capacity, std::abs(step)));
  if (const std::optional<Dim> from = formulaOf(first))
    return x.sliceWithin(axis, *from, length, step);
  return x.gather(axis, builder.iota(length) * static_cast<double>(step) + first);
}

Value rangeComputed(const Value& start, const Value& limit, const Value& step) {
  const Value first = start.reshape({});
  const Value stride = step.reshape({});
  const auto lengthOf = isFloat(first.dtype()) ? lengthOfFloatRange : lengthOfIntegerRange;
  start.builder().requireAtRunTime(logicalNot(equal(stride, 0.0)),
                                   "its step is zero; check the inputs");
  const Dim length = extentOf(lengthOf(first, limit.reshape({}), stride));
  return start.builder().iota(length, start.dtype()) * stride + first;
}

Dim marginOf(const Value& number, int64_t mostCut) {
  if (const std::optional<Dim> formula = extentFromShapes(number)) return *formula;
  if (boundsOf(number).lowest >= 0) return extentOf(number);
  const Dim added = extentOf(maximum(number, 0.0));
  return added - extentOf(maximum(negate(number), 0.0), mostCut);
}

}  // namespace hone
