// Operators that move elements without computing on them.
#include <array>

#include "compiler/ops/op.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

TensorType inferReshape(const OpTypes& op) {
  const Shape& shape = op.list("shape");
  checkShape(shape);
  if (elementCount(shape) != op.inputs[0].elements()) {
    fail("cannot reshape {} to {}", print(op.shape(0)), print(shape));
  }
  return {op.inputs[0].dtype, shape};
}

int defineReshape(const OpCall& op) {
  return op.define(op.at(0, unflatten(flatten(op.axes(), op.result.shape), op.shape(0))));
}

TensorType inferTranspose(const OpTypes& op) {
  const Shape& order = op.list("order");
  TensorType type = op.inputs[0];
  for (int axis = 0; axis < std::max(type.rank(), count(order)); ++axis) {
    if (count(order) != type.rank() || !contains(order, axis)) {
      fail("{} is not a permutation of {} axes", print(order), type.rank());
    }
  }
  for (int axis = 0; axis < type.rank(); ++axis) type.shape[axis] = op.shape(0)[order[axis]];
  return type;
}

int defineTranspose(const OpCall& op) {
  const Indices axes = op.axes();
  Indices source(axes.size());
  for (int axis = 0; axis < count(axes); ++axis) source[op.list("order")[axis]] = axes[axis];
  return op.define(op.at(0, source));
}

TensorType inferSlice(const OpTypes& op) {
  const Shape& shape = op.list("shape");
  checkShape(shape);
  for (int axis = 0; axis < count(shape); ++axis) {
    if (shape[axis] == 0) continue;
    const int64_t extent = op.shape(0)[axis];
    const int64_t start = op.list("starts")[axis];
    const int64_t step = op.list("steps")[axis];
    // As a double, the last position cannot overflow, and is exact wherever it is in range.
    const double last = static_cast<double>(start) +
                        static_cast<double>(step) * static_cast<double>(shape[axis] - 1);
    require(start >= 0 && start < extent && last >= 0 && last < static_cast<double>(extent),
            "{} elements from {} on, in steps of {}, are not within an axis of {}", shape[axis],
            start, step, extent);
  }
  return {op.inputs[0].dtype, shape};
}

int defineSlice(const OpCall& op) {
  Indices source = op.axes();
  for (int axis = 0; axis < count(source); ++axis) {
    source[axis] = source[axis] * op.list("steps")[axis] + op.list("starts")[axis];
  }
  return op.define(op.at(0, source));
}

TensorType inferBroadcast(const OpTypes& op) {
  const Shape& shape = op.list("shape");
  checkShape(shape);
  if (broadcastShapes(op.shape(0), shape) != shape) {
    fail("cannot broadcast {} to {}", print(op.shape(0)), print(shape));
  }
  return {op.inputs[0].dtype, shape};
}

int defineBroadcast(const OpCall& op) { return op.define(op.broadcastAt(0, op.axes())); }

/// The second operand is the scalar that fills the margins.
TensorType inferPad(const OpTypes& op) {
  require(op.inputs[1] == TensorType{op.inputs[0].dtype, {}},
          "the padding must be a scalar of the data's type");
  TensorType type = op.inputs[0];
  for (int axis = 0; axis < type.rank(); ++axis) {
    for (const int64_t margin : {op.list("before")[axis], op.list("after")[axis]}) {
      require(margin >= 0 && margin <= kMaxElements, "a padding of {} is out of range", margin);
      type.shape[axis] += margin;
    }
  }
  return type;
}

int definePad(const OpCall& op) {
  Indices source = op.axes();
  Bounds inside;
  for (int axis = 0; axis < count(source); ++axis) {
    source[axis] = source[axis] - op.list("before")[axis];
    inside.push_back({source[axis], 0, op.shape(0)[axis]});
  }
  return op.define(guard(inside, op.at(0, source), op.at(1, {})));
}

/// Repeats each element in place, as nearest-neighbour upsampling does.
TensorType inferStretch(const OpTypes& op) {
  TensorType type = op.inputs[0];
  for (int axis = 0; axis < type.rank(); ++axis) {
    const int64_t factor = op.list("factors")[axis];
    require(factor > 0 && factor <= INT32_MAX, "a factor of {} is out of range", factor);
    type.shape[axis] *= factor;
  }
  return type;
}

int defineStretch(const OpCall& op) {
  Indices source = op.axes();
  for (int axis = 0; axis < count(source); ++axis)
    source[axis] = source[axis] / op.list("factors")[axis];
  return op.define(op.at(0, source));
}

TensorType inferConcat(const OpTypes& op) {
  const int64_t axis = op.number("axis");
  TensorType type = op.inputs[0];
  int64_t total = 0;
  for (const TensorType& part : op.inputs) {
    if (part.rank() == type.rank()) type.shape[axis] = part.shape[axis];
    if (part != type) fail("cannot join {} and {}", print(op.inputs[0]), print(part));
    total += part.shape[axis];
  }
  type.shape[axis] = total;
  return type;
}

/// A balanced tree of guards over operands `[first, last)`, which start at `offset`.
Expr joinParts(const OpCall& op, int first, int last, int64_t offset) {
  const int64_t axis = op.number("axis");
  Indices axes = op.axes();
  if (last - first == 1) {
    axes[axis] = axes[axis] - offset;
    return op.at(first, axes);
  }
  const int middle = (first + last) / 2;
  int64_t boundary = offset;
  for (int part = first; part < middle; ++part) boundary += op.shape(part)[axis];
  return guard({{axes[axis], 0, boundary}}, joinParts(op, first, middle, offset),
               joinParts(op, middle, last, boundary));
}

int defineConcat(const OpCall& op) { return op.define(joinParts(op, 0, count(op.inputs), 0)); }

/// The element of operand 0 at `source`, where the axes in `positions` are read at run time.
/// A negative position counts from the end, and one out of range is clamped.
int defineIndirect(const OpCall& op, Indices source,
                   const std::vector<std::pair<int64_t, Expr>>& positions) {
  std::vector<Var> vars;
  for (const auto& [axis, position] : positions) {
    source[axis] = vars.emplace_back(op.program.newLookupVar(op.shape(0)[axis]));
  }
  Expr body = op.at(0, source);
  for (int i = 0; i < count(vars); ++i) {
    const Expr position = cast(DType::Int64, positions[i].second);
    const Expr fromEnd = position + integerLiteral(DType::Int64, vars[i].extent);
    const Expr negative = call(ScalarOp::Less, {position, zeroOf(DType::Int64)});
    body = lookup(vars[i], call(ScalarOp::Select, {negative, fromEnd, position}), body);
  }
  return op.define(body);
}

TensorType gathered(const OpTypes& op, Shape shape) {
  const DType indexType = op.inputs[1].dtype;
  require(indexType == DType::Int32 || indexType == DType::Int64, "indices must be int32 or int64");
  checkShape(shape);
  require(op.inputs[0].elements() > 0 || elementCount(shape) == 0,
          "cannot gather from an empty tensor");
  return {op.inputs[0].dtype, std::move(shape)};
}

TensorType inferGather(const OpTypes& op) {
  Shape shape = op.shape(0);
  const auto axis = shape.erase(shape.begin() + op.number("axis"));
  shape.insert(axis, op.shape(1).begin(), op.shape(1).end());
  return gathered(op, shape);
}

int defineGather(const OpCall& op) {
  const int64_t axis = op.number("axis");
  Indices source = op.axes();
  const auto first = source.begin() + axis;
  const auto last = first + op.inputs[1].rank();
  const Expr position = op.at(1, Indices(first, last));
  source.insert(source.erase(first, last), Index());
  return defineIndirect(op, source, {{axis, position}});
}

TensorType inferGatherElements(const OpTypes& op) {
  require(op.inputs[0].rank() == op.inputs[1].rank(), "data and indices differ in rank");
  for (int axis = 0; axis < op.inputs[0].rank(); ++axis) {
    require(axis == op.number("axis") || op.shape(1)[axis] <= op.shape(0)[axis],
            "indices are longer than the data on axis {}", axis);
  }
  return gathered(op, op.shape(1));
}

int defineGatherElements(const OpCall& op) {
  return defineIndirect(op, op.axes(), {{op.number("axis"), op.at(1, op.axes())}});
}

TensorType inferGatherNd(const OpTypes& op) {
  const Shape& data = op.shape(0);
  Shape shape = op.shape(1);
  const int64_t batch = op.number("batch_axes");
  if (batch < 0 || batch >= count(shape) || batch + shape.back() > count(data) ||
      !std::equal(data.begin(), data.begin() + batch, shape.begin())) {
    fail("indices {} do not address data {}", print(shape), print(data));
  }
  const int64_t addressed = batch + shape.back();
  shape.pop_back();
  shape.insert(shape.end(), data.begin() + addressed, data.end());
  return gathered(op, shape);
}

int defineGatherNd(const OpCall& op) {
  const Indices axes = op.axes();
  const int outerRank = op.inputs[1].rank() - 1;
  Indices source(axes.begin(), axes.begin() + op.number("batch_axes"));
  std::vector<std::pair<int64_t, Expr>> positions;
  for (int64_t coordinate = 0; coordinate < op.shape(1).back(); ++coordinate) {
    Indices where(axes.begin(), axes.begin() + outerRank);
    where.emplace_back(coordinate);
    positions.emplace_back(count(source), op.at(1, where));
    source.emplace_back();
  }
  source.insert(source.end(), axes.begin() + outerRank, axes.end());
  return defineIndirect(op, source, positions);
}

using Form = AttributeDef::Form;

constexpr std::array kShapeAttribute{AttributeDef{"shape", Form::List}};
constexpr std::array kOrderAttribute{AttributeDef{"order", Form::List}};
constexpr std::array kFactorsAttribute{AttributeDef{"factors", Form::PerAxis}};
constexpr std::array kAxisAttribute{AttributeDef{"axis", Form::Axis}};
constexpr std::array kBatchAttribute{AttributeDef{"batch_axes", Form::Number}};
constexpr auto kSliceAttributes = std::to_array<AttributeDef>(
    {{"starts", Form::PerAxis}, {"steps", Form::PerAxis}, {"shape", Form::PerAxis}});
constexpr auto kPadAttributes =
    std::to_array<AttributeDef>({{"before", Form::PerAxis}, {"after", Form::PerAxis}});

constexpr std::array kMovementOps{
    OpDef{"reshape", Fusion::Injective, 1, inferReshape, defineReshape, kShapeAttribute, true},
    OpDef{"transpose", Fusion::Injective, 1, inferTranspose, defineTranspose, kOrderAttribute,
          true},
    OpDef{"slice", Fusion::Injective, 1, inferSlice, defineSlice, kSliceAttributes, true},
    OpDef{"broadcast", Fusion::Injective, 1, inferBroadcast, defineBroadcast, kShapeAttribute,
          true},
    OpDef{"stretch", Fusion::Injective, 1, inferStretch, defineStretch, kFactorsAttribute, true},
    OpDef{"pad", Fusion::Injective, 2, inferPad, definePad, kPadAttributes, true},
    OpDef{"concat", Fusion::Injective, 0, inferConcat, defineConcat, kAxisAttribute},
    OpDef{"gather", Fusion::Injective, 2, inferGather, defineGather, kAxisAttribute},
    OpDef{"gather_elements", Fusion::Injective, 2, inferGatherElements, defineGatherElements,
          kAxisAttribute},
    OpDef{"gather_nd", Fusion::Injective, 2, inferGatherNd, defineGatherNd, kBatchAttribute},
};

}  // namespace

std::span<const OpDef> movementOps() { return kMovementOps; }

}  // namespace hone
