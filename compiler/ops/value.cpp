#include "compiler/ops/value.h"

#include <numeric>

#include "compiler/ops/routines.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

/// Whether it is 1 unless its tensor is empty, as the extent of `x[-1:]` is.
bool isSingleOrEmpty(const Dim& extent) { return extent.varies() && isAtMost(extent, 1); }

void requireFixed(const Builder& builder, const Dim& dim) {
  if (builder.isDataDependent(dim))
    fail(
        "it needs a fixed extent where its operand has {}; make that a constant with "
        "--input-value, or cut the graph before this node with --output-names",
        print(dim));
  if (dim.varies())
    fail("it needs a fixed extent where its operand has {}; give that dimension one value",
         print(dim));
}

Dims oneAt(int64_t axis, int rank, const Dim& value, int64_t elsewhere) {
  Dims list(rank, elsewhere);
  list[normalizeAxis(axis, rank)] = value;
  return list;
}

}  // namespace

Builder& Value::builder() const {
  require(builder_ != nullptr, "an operand is missing");
  return *builder_;
}

const Node& Value::node() const { return builder().graph[id_]; }

Dim Value::dim(int64_t axis) const { return node().type.dim(normalizeAxis(axis, rank())); }

const Shape& Value::shape() const {
  for (const Dim& dim : node().type.varying) requireFixed(builder(), dim);
  return node().type.shape;
}

int64_t Value::extent(int64_t axis) const {
  requireFixed(builder(), dim(axis));
  return dim(axis).constant();
}

std::optional<Dims> Value::formulas() const { return builder().formulas.of(id_); }

bool Value::isKnown() const { return builder().constants.isKnown(id_); }

Tensor Value::tensor() const { return builder().constants.valueOf(id_); }

Value Value::op(std::string_view name, const Values& others, Attrs attrs) const {
  if (findOp(name).fusion > Fusion::Broadcast) return apply(addOp, name, others, std::move(attrs));
  const auto aligned = [&](Value value) {
    for (const Value& other : others) value = value.withSinglesRepeated(other.dims());
    return value.withSinglesRepeated(dims());
  };
  Values rest(others.size());
  std::ranges::transform(others, rest.begin(), aligned);
  return aligned(*this).apply(addOp, name, rest, std::move(attrs));
}

Value Value::routine(std::string_view name, const Values& others, Attrs attrs) const {
  return apply(addRoutine, name, others, std::move(attrs));
}

Value Value::apply(AddNode add, std::string_view name, const Values& others, Attrs attrs) const {
  std::vector<NodeId> inputs{id_};
  for (const Value& other : others) {
    require(static_cast<bool>(other), "an operand is missing");
    inputs.push_back(other.id_);
  }
  try {
    return builder()[add(builder().graph, name, inputs, attrs)];
  } catch (const UnprovenEquality& equality) {
    builder().requireEqual(equality.first, equality.second);
    const auto settled = [&](const Value& value) {
      return equality.second.varies() ? value.withExtent(equality.second, equality.first)
                                      : value.withExtent(equality.first, equality.second);
    };
    Values rest(others.size());
    std::ranges::transform(others, rest.begin(), settled);
    return settled(*this).apply(add, name, rest, std::move(attrs));
  }
}

/// For extents that each run has checked to be equal.
Value Value::withExtent(const Dim& from, const Dim& to) const {
  Value result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    if (dim(axis) == from) result = result.sliceWithin(axis, 0, to);
  }
  return result;
}

Value Value::withSinglesRepeated(const Dims& to) const {
  Value result = *this;
  for (int axis = -std::min(rank(), count(to)); axis < 0; ++axis) {
    const Dim& length = to[count(to) + axis];
    if (!isSingleOrEmpty(dim(axis)) || isAtMost(length, 1)) continue;
    builder().requireAtMost(minOf(length, 1), dim(axis));
    // Unlike a slice of one element, this reads nothing in an empty run.
    result = result.gather(axis, builder().scalar(DType::Int64, 0).broadcast({length}));
  }
  return result;
}

Value Value::like(double number) const { return builder().scalar(dtype(), number); }

Value Value::cast(DType to) const {
  return to == dtype() ? *this : op("cast", {}, {{"to", {static_cast<int64_t>(to)}}});
}

Value Value::reshape(Dims to) const {
  const Dim all = dims().product();
  if (const auto open = std::ranges::find(to, -1); open != to.end()) {
    *open = 1;
    checkShape(to.capacities());
    const Dim rest = to.product();
    // Whether a fixed factor divides may be left for the run to check.
    int64_t fixed = rest.constant();
    for (const Dim::Term& term : rest.terms()) fixed = std::gcd(fixed, term.scale);
    fixed = std::max<int64_t>(fixed, 1);
    const std::optional<Dim> quotient =
        rest.varies() ? exactQuotient(all, floorDiv(rest, fixed)) : all;
    if (!quotient)
      fail("{} leaves no whole extent of {}; give their dimensions one value", print(rest),
           print(dims()));
    *open = floorDiv(*quotient, fixed);
  }
  checkShape(to.capacities());
  if (!(to.product() - all).varies()) return builder()[hone::reshape(builder().graph, id_, to)];
  builder().requireEqual(all, to.product());
  return reshape({all}).sliceWithin(0, 0, to.product()).reshape(to);
}

Value Value::transpose(const Shape& order) const {
  return builder()[hone::transpose(builder().graph, id_, order)];
}

Value Value::moveAxis(int64_t from, int64_t to) const {
  from = normalizeAxis(from, rank());
  Shape order = axisRange(0, rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + normalizeAxis(to, rank()), from);
  return transpose(order);
}

Value Value::broadcast(const Dims& to) const try {
  require(broadcastsTo(dims(), to), "cannot broadcast {} to {}", print(dims()), print(to));
  return builder()[hone::broadcast(builder().graph, id_, to)];
} catch (const UnprovenEquality& equality) {
  if (const Value repeated = withSinglesRepeated(to); repeated.id_ != id_)
    return repeated.broadcast(to);
  builder().requireEqual(equality.first, equality.second);
  Value settled = *this;
  for (int axis = -rank(); axis < 0; ++axis) {
    if (dim(axis) == equality.second && to[count(to) + axis] == equality.first)
      settled = settled.sliceWithin(axis, 0, equality.first);
  }
  return settled.broadcast(to);
}

Value Value::unsqueeze(int64_t axis) const {
  Dims to = dims();
  to.insert(to.begin() + normalizeAxis(axis, rank() + 1), 1);
  return reshape(to);
}

Value Value::squeeze(int64_t axis) const {
  if (builder().isDataDependent(dim(axis)) || isSingleOrEmpty(dim(axis))) {
    builder().requireEqual(dim(axis), 1);
    return sliceWithin(axis, 0, 1).squeeze(axis);
  }
  require(dim(axis) == 1, "axis {} has extent {}, not 1", axis, print(dim(axis)));
  Dims to = dims();
  to.erase(to.begin() + normalizeAxis(axis, rank()));
  return reshape(to);
}

Value Value::withRank(int axes) const {
  Dims to = dims();
  to.insert(to.begin(), std::max(axes - rank(), 0), 1);
  return reshape(to);
}

Value Value::along(int64_t axis, int axes) const {
  return reshape(oneAt(axis, axes, dims().product(), 1));
}

Value Value::slice(int64_t axis, const Dim& first, const Dim& length, int64_t step) const {
  const Dim extent = dim(axis);
  const auto requireWithin = [&](const Dim& position) {
    require(!isAtMost(position, -1) && !isAtMost(extent, position),
            "{} elements from {} on are not within an axis of {}", print(length), print(first),
            print(extent));
    // Nothing is read if the length is 0.
    const Dim present = minOf(length, 1);
    builder().requireAtMost(present - 1, position);
    builder().requireAtMost(position + present, extent);
  };
  if (length != 0) {
    requireWithin(first);
    requireWithin(length - 1);
    requireWithin(first + (length - 1) * step);
  }
  return sliceWithin(axis, first, length, step);
}

Value Value::sliceWithin(int64_t axis, const Dim& first, const Dim& length, int64_t step) const {
  if (length == dim(axis) && first == 0) return *this;
  axis = normalizeAxis(axis, rank());
  const bool merges = node().op == "slice";
  Dims starts = merges ? node().attrs.dims("starts") : Dims(rank());
  Shape steps = merges ? node().attrs.at("steps") : Shape(rank(), 1);
  Dims to = dims();
  to[axis] = length;
  starts[axis] = starts[axis] + first * steps[axis];
  steps[axis] *= length.capacity() > 1 ? step : 1;
  return (merges ? builder()[node().inputs[0]] : *this)
      .op("slice", {}, Attrs{{"steps", steps}}.set("starts", starts).set("shape", to));
}

Value Value::stretch(int64_t axis, int64_t factor) const {
  return factor == 1 ? *this
                     : op("stretch", {}, Attrs().set("factors", oneAt(axis, rank(), factor, 1)));
}

Value Value::pad(int64_t axis, const Dim& before, const Dim& after, const Value& fill) const {
  if (before == 0 && after == 0) return *this;
  axis = normalizeAxis(axis, rank());
  const bool merges = node().op == "pad" && node().inputs[1] == fill.id() &&
                      node().attrs.at("before")[axis] + node().attrs.at("after")[axis] == 0;
  Attrs attrs;
  for (const auto& [side, margin] : {std::pair("before", before), std::pair("after", after)}) {
    if (margin.varies()) builder().requireAtMost(0, margin);
    Dims margins = merges ? node().attrs.dims(side) : Dims(rank());
    margins[axis] = margin;
    attrs.set(side, margins);
  }
  return (merges ? builder()[node().inputs[0]] : *this).op("pad", {fill}, attrs);
}

Value Value::gather(int64_t axis, const Value& indices) const {
  return op("gather", {indices}, {{"axis", {normalizeAxis(axis, rank())}}});
}

Value Value::reduce(std::string_view name, const Shape& axes, bool keep) const {
  if (axes.empty()) return *this;
  const Shape sorted = normalizeAxes(axes, rank());
  Value result = op(name, {}, {{"axes", sorted}});
  for (auto axis = sorted.rbegin(); !keep && axis != sorted.rend(); ++axis)
    result = result.squeeze(*axis);
  return result;
}

Value asComposite(const Value& result, const std::string& name, const Values& operands,
                  Attrs attrs) {
  if (result.isKnown()) return result;
  Node node{.kind = Node::Kind::Composite,
            .type = result.node().type,
            .inputs = {result.id()},
            .attrs = std::move(attrs),
            .name = name};
  for (const Value& operand : operands) {
    if (operand) node.inputs.push_back(operand.id());
  }
  return result.builder()[result.builder().graph.add(std::move(node))];
}

void checkCoordinates(const Value& indices, const Dims& data, int64_t first, Negatives negatives) {
  const auto extents = data.begin() + first;
  indices.builder().checkIndices(indices, {extents, extents + indices.extent(-1)}, negatives);
}

Value binary(std::string_view op, const Operand& a, const Operand& b) {
  const Value first = a.beside(b);
  return first.op(op, {b.beside(a)});
}

Value select(const Value& condition, const Operand& then, const Operand& otherwise) {
  return condition.op("select", {then.beside(otherwise), otherwise.beside(then)});
}

Value concat(const Values& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to join");
  if (parts.size() == 1) return parts[0];
  return parts[0].op("concat", {parts.begin() + 1, parts.end()},
                     {{"axis", {normalizeAxis(axis, parts[0].rank())}}});
}

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Shape normalizeAxes(Shape axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normalizeAxis(axis, rank);
  std::ranges::sort(axes);
  require(std::ranges::adjacent_find(axes) == axes.end(), "an axis is named twice");
  return axes;
}

}  // namespace hone
