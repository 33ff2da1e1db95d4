#include "compiler/ops/value.h"

#include "compiler/support/error.h"

namespace hone {
namespace {

Shape oneAt(int64_t axis, int rank, int64_t value, int64_t elsewhere) {
  Shape list(rank, elsewhere);
  list[normalizeAxis(axis, rank)] = value;
  return list;
}

}  // namespace

Builder& Value::builder() const {
  require(builder_ != nullptr, "an operand is missing");
  return *builder_;
}

const Node& Value::node() const { return builder().graph[id_]; }

int64_t Value::extent(int64_t axis) const { return shape()[normalizeAxis(axis, rank())]; }

bool Value::isKnown() const { return builder().constants.isKnown(id_); }

Tensor Value::tensor() const { return builder().constants.valueOf(id_); }

Value Value::op(std::string_view name, const Values& others, Attrs attrs) const {
  std::vector<NodeId> inputs{id_};
  for (const Value& other : others) {
    require(static_cast<bool>(other), "an operand is missing");
    inputs.push_back(other.id_);
  }
  return builder()[addOp(builder().graph, name, std::move(inputs), std::move(attrs))];
}

Value Value::like(double number) const { return builder().scalar(dtype(), number); }

Value Value::cast(DType to) const {
  return to == dtype() ? *this : op("cast", {}, {{"to", {static_cast<int64_t>(to)}}});
}

Value Value::reshape(Shape to) const {
  if (const auto open = std::ranges::find(to, -1); open != to.end()) {
    *open = 1;
    checkShape(to);
    *open = elements() / std::max<int64_t>(elementCount(to), 1);
  }
  return builder()[hone::reshape(builder().graph, id_, to)];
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

Value Value::broadcast(const Shape& to) const {
  require(broadcastShapes(shape(), to) == to, "cannot broadcast {} to {}", print(shape()),
          print(to));
  return builder()[hone::broadcast(builder().graph, id_, to)];
}

Value Value::unsqueeze(int64_t axis) const {
  Shape to = shape();
  to.insert(to.begin() + normalizeAxis(axis, rank() + 1), 1);
  return reshape(to);
}

Value Value::squeeze(int64_t axis) const {
  require(extent(axis) == 1, "axis {} has extent {}, not 1", axis, extent(axis));
  Shape to = shape();
  to.erase(to.begin() + normalizeAxis(axis, rank()));
  return reshape(to);
}

Value Value::withRank(int axes) const {
  Shape to = shape();
  to.insert(to.begin(), std::max(axes - rank(), 0), 1);
  return reshape(to);
}

Value Value::along(int64_t axis, int axes) const {
  return reshape(oneAt(axis, axes, elements(), 1));
}

Value Value::slice(int64_t axis, int64_t first, int64_t length, int64_t step) const {
  const auto within = [&](int64_t position) { return position >= 0 && position < extent(axis); };
  require(
      length == 0 || (within(first) && within(length - 1) && within(first + (length - 1) * step)),
      "{} elements from {} on are not within an axis of {}", length, first, extent(axis));
  if (length == extent(axis) && first == 0) return *this;
  Shape to = shape();
  to[normalizeAxis(axis, rank())] = length;
  Attrs attrs{{"starts", Shape(rank(), 0)}, {"steps", Shape(rank(), 1)}};
  const bool merges = node().op == "slice";
  if (merges) attrs = node().attrs;
  axis = normalizeAxis(axis, rank());
  attrs["starts"][axis] += first * attrs["steps"][axis];
  attrs["steps"][axis] *= length > 1 ? step : 1;
  attrs["shape"] = to;
  return (merges ? builder()[node().inputs[0]] : *this).op("slice", {}, attrs);
}

Value Value::stretch(int64_t axis, int64_t factor) const {
  return factor == 1 ? *this : op("stretch", {}, {{"factors", oneAt(axis, rank(), factor, 1)}});
}

Value Value::pad(int64_t axis, int64_t before, int64_t after, const Value& fill) const {
  if (before == 0 && after == 0) return *this;
  Attrs attrs{{"before", Shape(rank(), 0)}, {"after", Shape(rank(), 0)}};
  axis = normalizeAxis(axis, rank());
  const bool merges = node().op == "pad" && node().inputs[1] == fill.id() &&
                      node().attrs.at("before")[axis] + node().attrs.at("after")[axis] == 0;
  if (merges) attrs = node().attrs;
  attrs["before"][axis] = before;
  attrs["after"][axis] = after;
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

Value Builder::operator[](NodeId id) {
  require(graph.size() <= kMostNodes, "the model unrolls into more than the limit of {} nodes",
          kMostNodes);
  return {*this, id};
}

Value Builder::scalar(DType dtype, double number) {
  if (isFloat(dtype)) return constant(Tensor::ofReals({dtype, {}}, {number}));
  require(std::abs(number) < 0x1p63, "{} is no {}", number, info(dtype).name);
  return constant(Tensor::ofIntegers({dtype, {}}, {static_cast<int64_t>(number)}));
}

Value Builder::integers(const Shape& values, DType dtype) {
  return constant(Tensor::ofIntegers({dtype, {std::ssize(values)}}, values));
}

Value Builder::iota(int64_t length, DType dtype) {
  require(length >= 0 && length <= kMostGeneratedElements,
          "a table of {} positions is not within the limit of {}", length, kMostGeneratedElements);
  return integers(axisRange(0, length), dtype);
}

void Builder::checkIndices(Value indices, const Shape& extents, Negatives negatives) {
  const IndexRange range{extents, negatives};
  const bool canBeTested = indices.isKnown() && !isFloat(indices.dtype()) && !extents.empty();
  if (indices.elements() == 0 || (canBeTested && range.holds(indices.tensor()))) return;
  // What holds the same numbers in the same order can be checked without a kernel of its own.
  const auto keepsNumbers = [&](const Node& node) {
    return node.op == "reshape" || (node.op == "cast" && node.type.dtype == DType::Int64 &&
                                    graph[node.inputs[0]].type.dtype == DType::Int32);
  };
  while (keepsNumbers(indices.node())) indices = (*this)[indices.node().inputs[0]];
  if (isLive) indices = select(isLive, indices, 0.0);
  addCheck(graph, label, indices.id(), range);
}

void checkCoordinates(const Value& indices, const Shape& data, int64_t first, Negatives negatives) {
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
