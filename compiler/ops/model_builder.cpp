// The Builder of value.h: constants, extents as values, and what a run has to check.
#include "compiler/ops/control.h"
#include "compiler/ops/value.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// Whether `extent` is `full` in all runs but short ones, as that of a slice is.
bool isCutShortOf(const Dim& extent, const Dim& full) {
  const auto hasMinimum = [](const Dim::Term& term) {
    return std::ranges::count(term.factors, Dim::Factor::Kind::Minimum, &Dim::Factor::kind) > 0;
  };
  return full == extent.range().highest && std::ranges::any_of(extent.terms(), hasMinimum);
}

}  // namespace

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
  // As early as its symbols are known, but not outside the branch that needs it.
  std::vector<Symbol> symbols;
  requirement.lesser.collect(symbols);
  requirement.greater.collect(symbols);
  requirement.checkpoint = branches_.empty() ? 0 : branches_.back();
  for (const Symbol& symbol : symbols) {
    if (isDataDependent(Dim(symbol)))
      requirement.checkpoint = std::max(requirement.checkpoint, checkpointOfSymbol_.at(symbol.id));
  }
  const auto isSame = [&](const Requirement& other) {
    return other.lesser == requirement.lesser && other.greater == requirement.greater &&
           other.isEquality == requirement.isEquality && other.checkpoint == requirement.checkpoint;
  };
  if (std::ranges::none_of(ranges.requirements, isSame))
    ranges.requirements.push_back(std::move(requirement));
}

bool Builder::isLikelyAtMost(const Dim& lesser, const Dim& greater) const {
  const Dim excess = (lesser - greater).substitute([&](const Symbol& symbol) {
    return example.contains(symbol.id) ? Dim(example.at(symbol.id)) : Dim(symbol);
  });
  return isAtMost(excess, 0);
}

void Builder::requireAtMost(const Dim& lesser, const Dim& greater) {
  if (isAtMost(lesser, greater)) return;
  require(!isAtMost(greater + 1, lesser), "it needs {} to be at most {}, which no run gives",
          print(lesser), print(greater));
  add({lesser, greater, false, label});
}

void Builder::requireEqual(const Dim& a, const Dim& b) {
  if (a == b) return;
  const bool followsData = isDataDependent(a) || isDataDependent(b);
  if (onEquality && !followsData) onEquality(a, b);
  require(
      (a.varies() && b.varies()) || followsData || isCutShortOf(a, b) || isCutShortOf(b, a),
      "it needs the extent {} to be {}; give that dimension this one value, or export the model "
      "with a dynamic axis",
      print(a.varies() ? a : b), print(a.varies() ? b : a));
  require(!isAtMost(a + 1, b) && !isAtMost(b + 1, a), "it needs {} to equal {}, which no run gives",
          print(a), print(b));
  add({a, b, true, label});
}

Value Builder::control(std::string_view op, const Values& inputs, Attrs attrs) {
  std::vector<NodeId> ids(inputs.size());
  std::ranges::transform(inputs, ids.begin(), &Value::id);
  const NodeId id = addControl(graph, op, std::move(ids), std::move(attrs));
  if (isCheckpoint(graph[id])) ++checkpoints_;
  if (op == "branch") branches_.push_back(checkpoints_);
  if (op == "end" || op == "repeat") {
    branches_.pop_back();
    std::erase_if(remembered_, [&](const auto& entry) { return entry.second.depth > depth(); });
  }
  return (*this)[id];
}

void Builder::requireAtRunTime(const Value& condition, const std::string& problem, ErrorKind kind) {
  const Value holds = condition.reshape({});
  if (holds.isKnown() && holds.tensor().integer(0) != 0) return;
  Attrs attrs;
  if (kind != ErrorKind::BadValue) attrs["kind"] = {static_cast<int64_t>(kind)};
  addControl(graph, "assert", {holds.id()}, attrs,
             fmt::format("node {}: {}", quote(label), problem));
}

Dim Builder::setExtent(const Value& number, Interval range) {
  constexpr int kMostDimensions = 1024;
  range.lowest = std::max<int64_t>(range.lowest, 0);
  if (range.highest <= range.lowest) {
    requireAtRunTime(equal(number.reshape({-1}).slice(0, 0, 1), static_cast<double>(range.lowest)),
                     fmt::format("an extent must be {}; check the inputs", range.lowest));
    return range.lowest;
  }
  require(count(ranges.dimensions) < kMostDimensions,
          "more extents depend on data than the limit of {}; fix some with --input-value",
          kMostDimensions);
  const Symbol symbol{count(ranges.dimensions), range};
  ranges.dimensions.push_back({label, symbol, true});
  control("measure", {number}, Attrs().set("extent", {Dim(symbol)}));
  checkpointOfSymbol_[symbol.id] = checkpoints_;
  return Dim(symbol);
}

int64_t Builder::givenBound() {
  needsUser = needsUser || !maxExtent;
  if (!maxExtent)
    fail(ErrorKind::ExtentBound,
         "an extent depends on the inputs' values, and the graph sets it no bound; add "
         "--max-extent N, with the most that it may be, or fix an input with --input-value");
  return *maxExtent;
}

bool Builder::isDataDependent(const Dim& dim) const {
  std::vector<Symbol> symbols;
  dim.collect(symbols);
  return std::ranges::any_of(symbols, [&](const Symbol& symbol) {
    return symbol.id < count(ranges.dimensions) && ranges.dimensions[symbol.id].isDataDependent;
  });
}

Builder::Mark Builder::mark() const {
  return {
      graph.size(), ranges.dimensions.size(), ranges.requirements.size(), checkpoints_, branches_,
      trips.size()};
}

void Builder::abandon(const Mark& mark) {
  graph.abandon(mark.nodes);
  abandoned_.emplace_back(mark.nodes, graph.size());
  nextToCheck_ = graph.size();
  ranges.dimensions.resize(mark.dimensions);
  ranges.requirements.resize(mark.requirements);
  checkpoints_ = mark.checkpoints;
  branches_ = mark.branches;
  trips.resize(mark.trips);
  std::erase_if(remembered_, [&](const auto& entry) { return entry.second.since >= mark.nodes; });
}

bool Builder::isAbandoned(NodeId id) const {
  return std::ranges::any_of(
      abandoned_, [&](const auto& nodes) { return id >= nodes.first && id < nodes.second; });
}

Dims Builder::remember(const std::string& key, const std::function<Dims()>& make) {
  if (!remembered_.contains(key)) {
    const NodeId since = graph.size();
    Dims dims = make();
    remembered_[key] = {std::move(dims), since, depth()};
  }
  return remembered_.at(key).dims;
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
  const auto isWithin = [&](const Dim& index) {
    return isAtMost(0, index) && isAtMost(index + 1, extents[0]);
  };
  if (const Dims* known = formulas.find(indices.id());
      known != nullptr && count(extents) == 1 && std::ranges::all_of(*known, isWithin))
    return;
  // What holds the same numbers in the same order can be checked without a kernel of its own.
  const auto keepsNumbers = [&](const Node& node) {
    return node.op == "reshape" || (node.op == "cast" && node.type.dtype == DType::Int64 &&
                                    graph[node.inputs[0]].type.dtype == DType::Int32);
  };
  while (keepsNumbers(indices.node())) indices = (*this)[indices.node().inputs[0]];
  addCheck(graph, label, indices.id(), range);
}

void Builder::checkAll(Value values, const std::string& problem) {
  if (isFloat(values.dtype())) values = values.cast(DType::Bool);
  if (values.isEmpty() || (values.isKnown() && !contains(values.tensor().integers(), 0))) return;
  const auto isNonzero = [](const Dim& number) {
    return isAtMost(1, number) || isAtMost(number, -1);
  };
  if (const Dims* known = formulas.find(values.id());
      known != nullptr && std::ranges::all_of(*known, isNonzero))
    return;
  while (values.node().op == "reshape") values = (*this)[values.node().inputs[0]];
  addNonzeroCheck(graph, fmt::format("node {}: {}; check the inputs", quote(label), problem),
                  values.id());
}

}  // namespace hone
