// The product of float32 rows with weights of a few bits, which have a scale for each block of
// terms.
#include <array>

#include "compiler/ops/block_weights.h"
#include "compiler/ops/narrow_factor.h"
#include "compiler/ops/precision.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

enum BlockOperand : uint8_t { kRows, kWords, kScales, kZeros };

constexpr AttributeDef kRoundedAttribute{"rounded", AttributeDef::Form::Mark};
constexpr int64_t kBytesPerWord = 4;
/// The terms whose products of bytes and nibbles an int16 can sum.
constexpr int64_t kLongestRoundedRun = 32;

/// A model asks for that with one attribute, and a recipe with the other.
bool roundsRows(const OpTypes& op) {
  return op.has(kRoundedAttribute.name) || op.has(kNarrowAttribute.name);
}

int64_t numbersPerWord(const OpTypes& op) { return 32 / op.number("bits"); }
int64_t blockOf(const OpTypes& op) { return op.shape(kRows)[1] / op.shape(kScales)[0]; }

/// Takes rows `[row, depth]`, uint32 words `[depth / numbers per word, column]`, scales
/// `[block, column]` and uint8 zero points, which are one scalar or like the scales.
TensorType inferBlockMatmul(const OpTypes& op) {
  const int64_t bits = op.number("bits");
  require(bits == 4 || (bits == 8 && !roundsRows(op)), "bits is 4, or 8 if it is not rounded");
  require(narrowFormatOf(op.attrs).value_or(NarrowFormat::Int8) == NarrowFormat::Int8,
          "blocks of weights take rows in int8 alone");
  const TensorType& rows = op.inputs[kRows];
  const TensorType& scales = op.inputs[kScales];
  const bool areMatrices = rows.rank() == 2 && scales.rank() == 2 && scales.elements() > 0 &&
                           !rows.dim(1).varies() && !scales.varies();
  const bool fits =
      areMatrices && rows.dtype == DType::Float32 && scales.dtype == DType::Float32 &&
      rows.shape[1] % scales.shape[0] == 0 && isPackableBlock(blockOf(op)) &&
      op.inputs[kWords] ==
          TensorType{DType::UInt32, {rows.shape[1] / numbersPerWord(op), scales.shape[1]}} &&
      (op.inputs[kZeros] == TensorType{DType::UInt8, {}} ||
       op.inputs[kZeros] == scales.as(DType::UInt8));
  require(fits, "rows {}, words {}, scales {} and zeros {} do not fit", print(rows),
          print(op.inputs[kWords]), print(scales), print(op.inputs[kZeros]));
  return TensorType::of(DType::Float32, {rows.dim(0), scales.shape[1]});
}

Expr zeroAt(const OpCall& op, const Index& block, const Index& column) {
  return cast(DType::Int32, op.broadcastAt(kZeros, {block, column}));
}

Expr bitsOf(const Expr& word, const Expr& shift, int64_t mask) {
  return call(ScalarOp::And,
              {call(ScalarOp::ShiftRight, {word, shift}), integerLiteral(DType::UInt32, mask)});
}

int defineExactly(const OpCall& op) {
  const int64_t perWord = numbersPerWord(op);
  const int64_t bits = op.number("bits");
  const Shape depth{op.shape(kScales)[0], blockOf(op) / perWord, perWord};
  const Indices term = axesOver(depth, 2);
  const Index column = op.axes()[1];
  const Index word = term[0] * depth[1] + term[1];
  const Index shift = term[2] % kBytesPerWord * 8 + term[2] / kBytesPerWord * bits;
  const Expr number = bitsOf(op.at(kWords, {word, column}),
                             cast(DType::UInt32, valueOfIndex(shift)), (1 << bits) - 1);
  const Expr centred = cast(DType::Int32, number) - zeroAt(op, term[0], column);
  const Expr weight = cast(DType::Float32, centred) * op.at(kScales, {term[0], column});
  return op.program.reduce(op.name, op.result.dims(), ScalarOp::Add, depth,
                           op.at(kRows, {op.axes()[0], word * perWord + term[2]}) * weight);
}

/// Rounds each run of a row to bytes with a scale of its own. One term of the sum is a whole run.
int defineRounded(const OpCall& op) {
  Program& program = op.program;
  const int64_t length = std::min(blockOf(op), kLongestRoundedRun);
  const Dims runs{op.dims(kRows)[0], op.shape(kRows)[1] / length};
  const auto inRuns = [&](const Indices& at) {
    return op.at(kRows, {at[0], at[1] * length + at[2]});
  };
  const NarrowFactor bytes(program, NarrowFormat::Int8,
                           {op.name + ".rows", {runs[0], runs[1], length}, 2, 1, inRuns});

  const Dims quads{runs[0], runs[1], length / kBytesPerWord};
  Indices source = axesOf(quads);
  const Var part = program.newLookupVar(kBytesPerWord);
  source[2] = source[2] * kBytesPerWord + part;
  const int words = program.compute(
      op.name + ".words", quads, pack(DType::Int32, part, cast(DType::Int8, bytes.termAt(source))));
  const int sums = program.reduce(op.name + ".sums", runs, ScalarOp::Add, {length},
                                  bytes.termAt(axesOf({runs[0], runs[1], length})));

  const Index row = op.axes()[0];
  const Index column = op.axes()[1];
  const Index run = Var{2, runs[1].constant()};
  const Index block = run / (blockOf(op) / length);
  constexpr int64_t kLowNibbles = 0x0f0f0f0f;
  Expr dots;
  for (int64_t quad = 0; quad < quads[2]; ++quad) {
    const Expr word = op.at(kWords, {run * (length / numbersPerWord(op)) + quad / 2, column});
    const Expr nibbles = bitsOf(word, integerLiteral(DType::UInt32, quad % 2 * 4), kLowNibbles);
    const Expr dot = call(ScalarOp::DotNibbles, {nibbles, program.at(words, {row, run, quad})});
    dots = dots ? dots + dot : dot;
  }
  const Expr centred = dots - zeroAt(op, block, column) * program.at(sums, {row, run});
  return program.reduce(op.name, op.result.dims(), ScalarOp::Add, {runs[1]},
                        bytes.rescale(centred, {row, run, 0}) * op.at(kScales, {block, column}));
}

int defineBlockMatmul(const OpCall& op) {
  return roundsRows(op) ? defineRounded(op) : defineExactly(op);
}

constexpr std::array kBlockAttributes{AttributeDef{"bits", AttributeDef::Form::Number},
                                      kRoundedAttribute, kNarrowAttribute};
constexpr std::array kBlockOps{
    OpDef{"block_matmul", Fusion::Heavy, 4, inferBlockMatmul, defineBlockMatmul, kBlockAttributes}};

}  // namespace

std::span<const OpDef> blockProductOps() { return kBlockOps; }

}  // namespace hone
