// The Builder of value.h: constants, extents as values, and what a run has to check.
#include "compiler/ops/value.h"
#include "compiler/support/error.h"

namespace hone {

Value Builder::operator[](NodeId id) {
  require(graph.size() <= kMostNodes, "the model unrolls into more than the limit of {} nodes",
          kMostNodes);
  for (; nextToCheck_ <= id; ++nextToCheck_) requireSound(graph[nextToCheck_]);
  // A fixed extent that is picked out of a shape is a constant like any other.
  const Dims* values = formulas.find(id);
  if (values == nullptr || values->varies()) return {*this, id};
  const Tensor numbers = Tensor::ofIntegers(graph[id].type, values->capacities());
  return {*this, graph.addConstant(numbers)};
}

void Builder::requireSound(const Node& node) {
  const bool slides = node.attrs.contains("dilations");
  for (int axis = 0; axis < count(node.type.varying); ++axis) {
    const bool isSpatial = slides && axis > 0 && axis + 1 < node.type.rank();
    requireAtMost(isSpatial ? 1 : 0, node.type.dim(axis));
  }
  if (!node.op.starts_with("gather") || !graph[node.inputs[0]].type.varies()) return;
  // Indices are clamped, but an empty tensor has nothing to clamp them to.
  if (!isAtMost(1, graph.dims(node.inputs[0]).product()))
    requireAtMost(minOf(node.type.dims().product(), 1), graph.dims(node.inputs[0]).product());
}

void Builder::add(Requirement requirement) {
  const auto isSame = [&](const Requirement& other) {
    return other.lesser == requirement.lesser && other.greater == requirement.greater &&
           other.isEquality == requirement.isEquality;
  };
  if (std::ranges::none_of(requirements, isSame)) requirements.push_back(std::move(requirement));
}

void Builder::requireAtMost(const Dim& lesser, const Dim& greater) {
  if (isAtMost(lesser, greater)) return;
  require(!isAtMost(greater + 1, lesser), "it needs {} to be at most {}, which no run gives",
          print(lesser), print(greater));
  add({lesser, greater, false, label});
}

void Builder::requireEqual(const Dim& a, const Dim& b) {
  if (a == b) return;
  if (onEquality) onEquality(a, b);
  require(
      a.varies() && b.varies(),
      "it needs the extent {} to be {}; give that dimension this one value, or export the model "
      "with a dynamic axis",
      print(a.varies() ? a : b), print(a.varies() ? b : a));
  require(!isAtMost(a + 1, b) && !isAtMost(b + 1, a), "it needs {} to equal {}, which no run gives",
          print(a), print(b));
  add({a, b, true, label});
}

Value Builder::scalar(DType dtype, double number) {
  if (isFloat(dtype)) return constant(Tensor::ofReals({dtype, {}}, {number}));
  require(std::abs(number) < 0x1p63, "{} is no {}", number, info(dtype).name);
  return constant(Tensor::ofIntegers({dtype, {}}, {static_cast<int64_t>(number)}));
}

Value Builder::integers(const Shape& values, DType dtype) {
  return constant(Tensor::ofIntegers({dtype, {std::ssize(values)}}, values));
}

Value Builder::extent(const Dim& dim, DType dtype) {
  if (!dim.varies()) return constant(Tensor::ofIntegers({dtype, {}}, {dim.constant()}));
  return scalar(DType::Int64, 0)
      .op("iota", {}, Attrs().set("shape", {}).set("start", {dim}))
      .cast(dtype);
}

Value Builder::extents(const Dims& dims, DType dtype) {
  if (!dims.varies()) return integers(dims.capacities(), dtype);
  Values parts;
  for (const Dim& dim : dims) parts.push_back(extent(dim, dtype).reshape({1}));
  return concat(parts, 0);
}

Value Builder::iota(const Dim& length, DType dtype) {
  if (length.varies())
    return scalar(DType::Int64, 0)
        .op("iota", {}, Attrs().set("shape", {length}).set("start", {0}))
        .cast(dtype);
  require(length.constant() >= 0 && length.constant() <= kMostGeneratedElements,
          "a table of {} positions is not within the limit of {}", length.constant(),
          kMostGeneratedElements);
  return integers(axisRange(0, length.constant()), dtype);
}

void Builder::checkIndices(Value indices, const Dims& extents, Negatives negatives) {
  const IndexRange range{extents, negatives};
  const bool canBeTested = indices.isKnown() && !isFloat(indices.dtype()) && !extents.empty();
  if (indices.isEmpty() || (canBeTested && range.holds(indices.tensor()))) return;
  // What holds the same numbers in the same order can be checked without a kernel of its own.
  const auto keepsNumbers = [&](const Node& node) {
    return node.op == "reshape" || (node.op == "cast" && node.type.dtype == DType::Int64 &&
                                    graph[node.inputs[0]].type.dtype == DType::Int32);
  };
  while (keepsNumbers(indices.node())) indices = (*this)[indices.node().inputs[0]];
  if (isLive) indices = select(isLive, indices, 0.0);
  addCheck(graph, label, indices.id(), range);
}

}  // namespace hone
