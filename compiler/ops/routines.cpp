#include "compiler/ops/routines.h"

#include <array>

#include "compiler/runtime/routines.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

void requireOperand(const OpTypes& op, int operand, DType dtype, int rank) {
  const TensorType& type = op.inputs[operand];
  require(type.dtype == dtype && type.rank() == rank,
          "operand {} is {}, but must be {} with {} axes", operand, print(type), info(dtype).name,
          rank);
}

void requireMatrix(const OpTypes& op, int operand) {
  requireOperand(op, operand, routineTypeFor(op.inputs[0].dtype), 2);
}

Dim typeNumberOf(const OpTypes& op) { return static_cast<int64_t>(op.inputs[0].dtype); }

int64_t bytesToSort(int64_t entries) {
  return (2 * entries + HONE_SORT_BUCKETS) * int64_t{sizeof(hone_entry)};
}

int64_t noScratch(const Shape& /*sizes*/) { return 0; }

/// The positions of the `k` best in each row, in order. Ties go to the earlier one.
TensorType inferTopK(const OpTypes& op) {
  requireMatrix(op, 0);
  const Dim k = op.attrs.dims("k")[0];
  require(!isAtMost(op.dims(0)[1] + 1, k), "k is {}, but the axis has {} elements", print(k),
          print(op.dims(0)[1]));
  return TensorType::of(DType::Int64, {op.dims(0)[0], k});
}

Dims sizesOfTopK(const OpTypes& op) {
  return {op.dims(0)[0], op.dims(0)[1], op.attrs.dims("k")[0], typeNumberOf(op),
          op.number("largest")};
}

/// The positions of the rows, in their order by the first column, then by the second, and so on.
TensorType inferSortRows(const OpTypes& op) {
  requireMatrix(op, 0);
  return TensorType::of(DType::Int64, {op.dims(0)[0]});
}

Dims sizesOfSortRows(const OpTypes& op) { return {op.dims(0)[0], op.dims(0)[1], typeNumberOf(op)}; }

/// How many elements are true, and then their positions. What follows those is undefined.
TensorType inferFind(const OpTypes& op) {
  requireOperand(op, 0, DType::Bool, 1);
  return TensorType::of(DType::Int64, {op.dims(0)[0] + 1});
}

/// The data, into whose rows those of the updates are combined in turn. Operand 1 names the row of
/// each, and one that is out of range is dropped.
TensorType inferScatter(const OpTypes& op) {
  requireMatrix(op, 0);
  requireOperand(op, 1, DType::Int64, 1);
  requireMatrix(op, 2);
  require(agree(op.dims(2)[0], op.dims(1)[0]) && agree(op.dims(0)[1], op.dims(2)[1]),
          "updates {} do not fit targets {} and data {}", print(op.dims(2)), print(op.dims(1)),
          print(op.dims(0)));
  require(op.number("combine") >= HONE_REPLACE && op.number("combine") <= HONE_GREATEST,
          "combine must be from {} to {}", int{HONE_REPLACE}, int{HONE_GREATEST});
  return op.inputs[0];
}

Dims sizesOfScatter(const OpTypes& op) {
  return {op.dims(0)[0], op.dims(0)[1], op.dims(1)[0], typeNumberOf(op), op.number("combine")};
}

/// The running sums or products along the middle of three axes.
TensorType inferScan(const OpTypes& op) {
  requireOperand(op, 0, routineTypeFor(op.inputs[0].dtype), 3);
  return op.inputs[0];
}

Dims sizesOfScan(const OpTypes& op) {
  Dims sizes = op.dims(0);
  sizes.insert(sizes.end(), {typeNumberOf(op), op.number("multiplies"), op.number("reverses")});
  return sizes;
}

/// Takes boxes `[image, box, 4]` as their least and greatest corners, scores `[image, class, box]`,
/// the overlap and the score to exceed, and how many boxes a class may keep. Gives the positions of
/// those that are kept, the best first, and -1 for the rest of the `room`.
TensorType inferSuppress(const OpTypes& op) {
  requireOperand(op, 0, DType::Float32, 3);
  requireOperand(op, 1, DType::Float32, 3);
  require(op.inputs[2] == TensorType{DType::Float32, {2}}, "the thresholds must be float32[2]");
  requireOperand(op, 3, DType::Int64, 0);
  const Dims boxes = op.dims(0);
  const Dims scores = op.dims(1);
  require(boxes[2] == 4 && agree(boxes[0], scores[0]) && agree(boxes[1], scores[2]),
          "boxes {} do not fit scores {}", print(boxes), print(scores));
  return TensorType::of(DType::Int64, {scores[0], scores[1], op.attrs.dims("room")[0]});
}

Dims sizesOfSuppress(const OpTypes& op) {
  Dims sizes = op.dims(1);
  sizes.push_back(op.attrs.dims("room")[0]);
  return sizes;
}

int64_t scratchOfSuppress(const Shape& sizes) {
  constexpr int64_t kBytesPerKeptBox = 5 * sizeof(float);
  return bytesToSort(sizes[2]) + kBytesPerKeptBox * std::min(sizes[2], sizes[3]);
}

/// Does the same for boxes `[box, 4]` of one class, with the sigma of a Gaussian as a third limit.
/// By that, each box that is kept lowers the scores of those that it overlaps. A row of the result
/// has a position and the score that was left.
TensorType inferSuppressSoftly(const OpTypes& op) {
  requireOperand(op, 0, DType::Float32, 2);
  requireOperand(op, 1, DType::Float32, 1);
  require(op.inputs[2] == TensorType{DType::Float32, {3}}, "the limits must be float32[3]");
  requireOperand(op, 3, DType::Int64, 0);
  require(op.dims(0)[1] == 4 && agree(op.dims(0)[0], op.dims(1)[0]),
          "boxes {} do not fit scores {}", print(op.dims(0)), print(op.dims(1)));
  return TensorType::of(DType::Float64, {op.attrs.dims("room")[0], 2});
}

/// The first `kept` bins of the discrete Fourier transform of each row. The last axis holds a real
/// part, and an imaginary one if it has two. Operand 1 has the powers of `exp(-2 pi i / length)`.
TensorType inferFourier(const OpTypes& op) {
  const DType dtype = op.inputs[0].dtype;
  requireOperand(op, 0, dtype == DType::Float64 ? dtype : DType::Float32, 3);
  const Dims signal = op.dims(0);
  require(!signal[1].varies() && (signal[2] == 1 || signal[2] == 2) &&
              op.inputs[1] == TensorType{DType::Float64, {op.shape(0)[1], 2}} &&
              op.number("kept") <= op.shape(0)[1],
          "a signal {} does not fit roots {} and {} bins", print(signal), print(op.inputs[1]),
          op.number("kept"));
  return TensorType::of(dtype, {signal[0], op.number("kept"), 2});
}

Dims sizesOfFourier(const OpTypes& op) {
  Dims sizes = op.dims(0);
  sizes.insert(sizes.end(), {op.number("kept"), typeNumberOf(op)});
  return sizes;
}

constexpr AttributeDef::Form kOneNumber = AttributeDef::Form::Number;
constexpr auto kTopKAttributes =
    std::to_array<AttributeDef>({{"k", kOneNumber, true}, {"largest", kOneNumber}});
constexpr std::array kScatterAttributes{AttributeDef{"combine", kOneNumber}};
constexpr auto kScanAttributes =
    std::to_array<AttributeDef>({{"multiplies", kOneNumber}, {"reverses", kOneNumber}});
constexpr std::array kSuppressAttributes{AttributeDef{"room", kOneNumber, true}};
constexpr std::array kFourierAttributes{AttributeDef{"kept", kOneNumber}};

constexpr std::array kRoutines{
    RoutineDef{"top_k", 1, inferTopK, sizesOfTopK,
               [](const Shape& sizes) { return bytesToSort(std::min(sizes[1], 2 * sizes[2])); },
               hone_top_k, kTopKAttributes},
    RoutineDef{"sort_rows", 1, inferSortRows, sizesOfSortRows,
               [](const Shape& sizes) { return bytesToSort(sizes[0]); }, hone_sort_rows},
    RoutineDef{"find", 1, inferFind, [](const OpTypes& op) { return op.dims(0); }, noScratch,
               hone_find},
    RoutineDef{"scatter", 3, inferScatter, sizesOfScatter, noScratch, hone_scatter,
               kScatterAttributes},
    RoutineDef{"scan", 1, inferScan, sizesOfScan,
               [](const Shape& sizes) { return sizes[2] * int64_t{sizeof(double)}; }, hone_scan,
               kScanAttributes},
    RoutineDef{"suppress", 4, inferSuppress, sizesOfSuppress, scratchOfSuppress, hone_suppress,
               kSuppressAttributes},
    RoutineDef{"suppress_softly", 4, inferSuppressSoftly, sizesOfSuppress,
               [](const Shape& sizes) { return sizes[0] * int64_t{sizeof(hone_scored_box)}; },
               hone_suppress_softly, kSuppressAttributes},
    RoutineDef{"fourier", 2, inferFourier, sizesOfFourier,
               [](const Shape& sizes) { return 4 * sizes[1] * int64_t{sizeof(double)}; },
               hone_fourier, kFourierAttributes},
};

}  // namespace

const RoutineDef& findRoutine(std::string_view name) {
  const auto* const found = std::ranges::find(kRoutines, name, &RoutineDef::name);
  if (found == kRoutines.end()) fail("there is no routine {}", quote(name));
  return *found;
}

NodeId addRoutine(Graph& graph, std::string_view name, std::vector<NodeId> inputs, Attrs attrs) {
  const RoutineDef& def = findRoutine(name);
  require(count(inputs) == def.arity, "{} cannot take {} operands", name, inputs.size());
  const OpTypes types = typesOf(graph, inputs, attrs);
  checkAttributes(name, def.attributes, types);
  TensorType type = def.infer(types);
  checkShape(type.shape);
  return graph.add({.kind = Node::Kind::Routine,
                    .type = std::move(type),
                    .op = std::string(name),
                    .inputs = std::move(inputs),
                    .attrs = std::move(attrs)});
}

Dims sizesOfRoutine(const Graph& graph, const Node& node) {
  return findRoutine(node.op).sizes(typesOf(graph, node.inputs, node.attrs));
}

Tensor evaluateRoutine(const Node& node, const std::vector<Tensor>& operands) {
  const RoutineDef& def = findRoutine(node.op);
  OpTypes types{{}, node.attrs};
  std::vector<void*> arguments;
  for (const Tensor& operand : operands) {
    types.inputs.push_back(operand.type());
    arguments.push_back(operand.data<void>());
  }
  Tensor result(node.type);
  arguments.push_back(result.data<void>());
  const Shape sizes = def.sizes(types).capacities();
  const Tensor scratch({DType::UInt8, {def.scratchBytes(sizes)}});
  def.run(arguments.data(), sizes.data(), scratch.data<char>());
  return result;
}

DType routineTypeFor(DType dtype) {
  if (isFloat(dtype)) return dtype == DType::Float64 ? dtype : DType::Float32;
  if (dtype == DType::UInt32) return DType::Int64;
  return info(dtype).bytes <= 4 ? DType::Int32 : dtype;
}

}  // namespace hone
