#include "compiler/ops/narrow_tensor.h"

#include <array>
#include <bit>
#include <climits>
#include <cmath>
#include <cstring>

#include "compiler/ops/channel_mixing.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

constexpr AttributeDef kFormatAttribute{"format", AttributeDef::Form::Number};
constexpr AttributeDef kColumnsAttribute{"columns", AttributeDef::Form::Number};

constexpr int64_t kScaleBytes = sizeof(float);

NarrowFormat storedFormatOf(const OpTypes& op) {
  const NarrowFormat format = narrowFormatOf(op.attrs, kFormatAttribute.name).value();
  require(format != NarrowFormat::Float16, "a narrow tensor cannot be in float16");
  return format;
}

NarrowRows rowsOf(DType dtype, int64_t columns) {
  return {dtype == DType::UInt16 ? NarrowFormat::Bfloat16 : static_cast<NarrowFormat>(dtype),
          columns};
}

int64_t columnsOf(const TensorType& type) {
  require(type.rank() > 0 && !type.dims().back().varies() && type.shape.back() > 0,
          "the last axis of a narrow tensor must have a fixed extent above 0");
  return type.shape.back();
}

TensorType withColumns(DType dtype, Dims shape, int64_t columns) {
  shape.back() = columns;
  return TensorType::of(dtype, shape);
}

TensorType inferNarrow(const OpTypes& op) {
  const NarrowRows rows{storedFormatOf(op), columnsOf(op.inputs[0])};
  require(op.inputs[0].dtype == DType::Float32, "only float32 can be made narrow");
  require(!op.has(kMixedAttribute.name) ||
              (rows.format == NarrowFormat::Int8 && rows.columns % kMixedChannels == 0),
          "only rows of a multiple of {} in int8 can be mixed", kMixedChannels);
  return withColumns(rows.dtype(), op.dims(0), rows.length());
}

int defineNarrow(const OpCall& op) {
  const Indices element = op.axes();
  if (storedFormatOf(op) == NarrowFormat::Bfloat16)
    return op.define(call(ScalarOp::ToBfloat, {op.at(0, element)}));
  Factor factor{op.name + ".rows", op.dims(0), op.result.rank() - 1, 1,
                [&](const Indices& indices) { return op.at(0, indices); }};
  if (op.has(kMixedAttribute.name)) factor = mixChannels(op.program, factor, 1.0 / kMixedChannels);
  const NarrowStages stages = NarrowFactor(op.program, storedFormatOf(op), factor).stages();
  const int64_t columns = op.shape(0).back();
  const int64_t bytes = info(op.result.dtype).bytes;
  const Expr scale = op.program.at(stages.scales, {element.begin(), element.end() - 1});
  const Index shift = (element.back() - columns) % (kScaleBytes / bytes) * (bytes * CHAR_BIT);
  const Expr part = call(ScalarOp::ShiftRight,
                         {bitcast(DType::Int32, scale), cast(DType::Int32, valueOfIndex(shift))});
  return op.define(guard({{element.back(), 0, columns}}, op.program.at(stages.values, element),
                         cast(op.result.dtype, part)));
}

TensorType inferWiden(const OpTypes& op) {
  const NarrowRows rows{storedFormatOf(op), op.number(kColumnsAttribute.name)};
  require(rows.columns > 0 && rows.columns <= columnsOf(op.inputs[0]) &&
              op.shape(0).back() == rows.length() && op.inputs[0].dtype == rows.dtype(),
          "{} holds no rows of {} in {}", print(op.inputs[0]), rows.columns, nameOf(rows.format));
  return rows.widened(op.inputs[0]);
}

int defineWiden(const OpCall& op) {
  const Indices element = op.axes();
  const Dims shape = op.result.dims();
  const Expr value =
      op.program.at(op.program.compute(op.name + ".rows", shape, op.at(0, element)), element);
  if (storedFormatOf(op) == NarrowFormat::Bfloat16)
    return op.define(call(ScalarOp::FromBfloat, {value}));
  const int64_t bits = int64_t{info(op.inputs[0].dtype).bytes} * CHAR_BIT;
  const auto integer = [](int64_t number) { return integerLiteral(DType::Int32, number); };
  Expr word = integer(0);
  Indices source = element;
  for (int64_t part = 0; part * bits < kScaleBytes * CHAR_BIT; ++part) {
    source.back() = op.result.shape.back() + part;
    const Expr own = call(
        ScalarOp::And, {cast(DType::Int32, op.at(0, source)), integer((int64_t{1} << bits) - 1)});
    word = call(ScalarOp::Or, {word, call(ScalarOp::ShiftLeft, {own, integer(part * bits)})});
  }
  const int scales = op.program.compute(op.name + ".scale", {shape.begin(), shape.end() - 1},
                                        bitcast(DType::Float32, word));
  return op.define(cast(DType::Float32, value) *
                   op.program.at(scales, {element.begin(), element.end() - 1}));
}

/// Whether it is the result of the operator, rather than one of its other stages.
bool isResultOf(std::string_view op, const Stage& stage) {
  return stage.name == op || stage.name.starts_with(fmt::format("{}_", op));
}

constexpr std::array kNarrowAttributes{kFormatAttribute, kMixedAttribute};
constexpr std::array kWidenAttributes{kFormatAttribute, kColumnsAttribute};

constexpr std::array kNarrowTensorOps{
    OpDef{"narrow", Fusion::Heavy, 1, inferNarrow, defineNarrow, kNarrowAttributes},
    OpDef{"widen", Fusion::Injective, 1, inferWiden, defineWiden, kWidenAttributes},
};

}  // namespace

std::span<const OpDef> narrowTensorOps() { return kNarrowTensorOps; }

Attrs narrowingFor(const Node& product) {
  Attrs attrs{{std::string(kFormatAttribute.name), product.attrs.at("narrow")}};
  if (product.attrs.contains(kMixedAttribute.name)) attrs[std::string(kMixedAttribute.name)] = {1};
  return attrs;
}

Attrs wideningFor(const Node& product, int64_t columns) {
  return {{std::string(kFormatAttribute.name), product.attrs.at("narrow")},
          {std::string(kColumnsAttribute.name), {columns}}};
}

std::optional<NarrowStages> narrowBehind(const Program& program, int stage) {
  if (!isResultOf("widen", program[stage])) return std::nullopt;
  const std::vector<int> stages = program.producersOf(stage);
  return NarrowStages{stages[0], count(stages) > 1 ? stages[1] : -1};
}

DType NarrowRows::dtype() const {
  return format == NarrowFormat::Bfloat16 ? DType::UInt16 : static_cast<DType>(format);
}

int64_t NarrowRows::length() const {
  const int64_t bytes = info(dtype()).bytes;
  if (format == NarrowFormat::Bfloat16) return columns;
  return roundUp(columns * bytes + kScaleBytes, kCacheLineBytes) / bytes;
}

TensorType NarrowRows::widened(const TensorType& narrow) const {
  return withColumns(DType::Float32, narrow.dims(), columns);
}

Tensor NarrowRows::narrowed(const Tensor& floats) const {
  Graph graph;
  const NodeId node = addOp(graph, "narrow", {graph.addConstant(floats)},
                            {{std::string(kFormatAttribute.name), {static_cast<int64_t>(format)}}});
  return evaluateNode(graph[node], {floats});
}

double NarrowRows::valueAt(const Tensor& tensor, int64_t element) const {
  if (format == NarrowFormat::Bfloat16)
    return std::bit_cast<float>(static_cast<uint32_t>(tensor.integer(element)) << 16U);
  return element % length() < columns ? tensor.real(element) * stepAt(tensor, element) : 0;
}

double NarrowRows::stepAt(const Tensor& tensor, int64_t element) const {
  constexpr double kBfloatStep = 1.0 / 128;
  if (format == NarrowFormat::Bfloat16) return kBfloatStep * std::abs(valueAt(tensor, element));
  float scale = 0;
  const int64_t position = element - element % length() + columns;
  std::memcpy(&scale, tensor.data<char>() + position * info(dtype()).bytes, sizeof scale);
  return scale;
}

std::optional<NarrowRows> narrowRowsOf(const Program& program, int stage) {
  const Stage& own = program[stage];
  if (isResultOf("narrow", own)) {
    const bool hasScales = own.type.dtype != DType::UInt16;
    return rowsOf(own.type.dtype,
                  program[hasScales ? program.producersOf(stage)[0] : stage].type.shape.back());
  }
  for (const int reader : program.consumersOf(stage)) {
    if (program[reader].name.starts_with("widen.rows"))
      return rowsOf(own.type.dtype, program[reader].type.shape.back());
  }
  return std::nullopt;
}

}  // namespace hone
