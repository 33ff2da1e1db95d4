// The product of float32 rows with weights of a few bits, which have a scale for each block of
// terms, and the lookup of single columns of such weights.
#include <array>

#include "compiler/ops/block_codes.h"
#include "compiler/ops/block_weights.h"
#include "compiler/ops/column_lookup.h"
#include "compiler/ops/narrow_product.h"
#include "compiler/ops/precision.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

enum BlockOperand : uint8_t { kRows, kWords, kScales, kZeros, kExperts };

constexpr AttributeDef kBitsAttribute{"bits", AttributeDef::Form::Number};
constexpr AttributeDef kRoundedAttribute{"rounded", AttributeDef::Form::Mark};
/// The terms of a row that share a scale. An int16 can sum that many products of bytes and nibbles.
constexpr int64_t kLongestRoundedRun = 32;
/// A row in int16 is multiplied as two bytes, of which the second has this many bits.
constexpr int64_t kLowDigitBits = 7;

/// Returns the depth. Of several experts, each operand has a further first axis.
int64_t checkBlocks(int64_t bits, const TensorType& words, const TensorType& scales,
                    const TensorType& zeros, int rank) {
  require(bits >= 2 && bits <= 8, "bits is {}, but must be from 2 to 8", bits);
  const auto requireFit = [&](bool fits) {
    require(fits, "words {}, scales {} and zeros {} do not fit", print(words), print(scales),
            print(zeros));
  };
  requireFit(words.rank() == rank && scales.rank() == rank && words.elements() > 0 &&
             scales.elements() > 0 && !scales.varies());
  const int64_t block = words.shape[rank - 2] * 32 / bits / scales.shape[rank - 2];
  Shape shape = scales.shape;
  shape[rank - 2] *= wordsFor(block, bits);
  requireFit(isPackableBlock(block) && block >= termsPerGroup(bits) &&
             words == TensorType{DType::UInt32, shape} &&
             (scales.dtype == DType::Float32 || scales.dtype == DType::Int8) &&
             (zeros == TensorType{DType::UInt8, {}} || zeros == scales.as(DType::UInt8)));
  return block * scales.shape[rank - 2];
}

bool takesSingleRowApart(const OpTypes& op) {
  return op.has(kSingleRowAttribute.name) && op.dims(kRows)[0] == 1;
}

/// What the rows are rounded to, if anything. A model asks for that with one attribute, and a
/// recipe with the others.
std::optional<NarrowFormat> formatOfRows(const OpTypes& op) {
  if (op.has(kRoundedAttribute.name)) return NarrowFormat::Int8;
  return takesSingleRowApart(op) ? NarrowFormat::Int16 : narrowFormatOf(op.attrs);
}

/// Takes rows `[row, depth]`, uint32 words `[word, column]`, float32 or int8 scales
/// `[block, column]`, and uint8 zero points, which are one scalar or like the scales. A fifth
/// operand has the number of each row's expert.
TensorType inferBlockMatmul(const OpTypes& op) {
  const bool hasExperts = count(op.inputs) == kExperts + 1;
  require(hasExperts || count(op.inputs) == kExperts, "block_matmul cannot take {} operands",
          op.inputs.size());
  const NarrowFormat format = narrowFormatOf(op.attrs).value_or(NarrowFormat::Int8);
  const bool isUnpacked = op.has(kUnpackedAttribute.name);
  require(format == NarrowFormat::Int8 ||
              format == (isUnpacked ? NarrowFormat::Bfloat16 : NarrowFormat::Int16),
          "blocks of weights take rows in int8 or int16, and unpacked ones in int8 or bfloat16");
  const int64_t depth = checkBlocks(op.number("bits"), op.inputs[kWords], op.inputs[kScales],
                                    op.inputs[kZeros], hasExperts ? 3 : 2);
  const TensorType& rows = op.inputs[kRows];
  require(rows.rank() == 2 && rows.dtype == DType::Float32 && rows.dim(1) == depth,
          "rows {} do not fit weights of {} terms", print(rows), depth);
  require(
      !isUnpacked || (!hasExperts && op.has(kNarrowAttribute.name) && depth <= mostTermsOf(format)),
      "only one matrix of a narrow product, of up to {} terms, can be unpacked",
      mostTermsOf(format));
  if (hasExperts) checkExperts(rows, op.inputs[kExperts]);
  return TensorType::of(DType::Float32, {rows.dim(0), op.shape(kScales).back()});
}

class BlockProduct {
 public:
  explicit BlockProduct(const OpCall& op)
      : op_(op),
        program_(op.program),
        bits_(op.number("bits")),
        blocks_(op.shape(kScales).end()[-2]),
        block_(op.shape(kRows)[1] / blocks_),
        row_(op.axes()[0]) {}

  int defineExactly() const {
    const int64_t group = termsPerGroup(bits_);
    const Shape depth{blocks_, block_ / group, group};
    const Indices term = axesOver(depth, 2);
    const Index first = (term[0] * depth[1] + term[1]) * group;
    const Expr code = codeAt(wordsFrom(first), bits_, term[2]);
    const Expr centred = cast(DType::Int32, code) - zeroAt(term[0]);
    return program_.reduce(op_.name, op_.result.dims(), ScalarOp::Add, depth,
                           op_.at(kRows, {row_, first + term[2]}) *
                               (cast(DType::Float32, centred) * scaleAt(term[0])));
  }

  /// A matrix instruction gains little if each run needs a scale, so these go into the weights.
  int defineUnpacked() const {
    const auto at = [this](const Indices& element) {
      const Index& term = element[0];
      const Index block = term / block_;
      const auto ofColumn = [&](BlockOperand operand, const Index& position) {
        return op_.shape(operand).empty() ? op_.at(operand, {})
                                          : op_.at(operand, {position, element[1]});
      };
      const Expr code =
          codeAt([&](const Index& word) { return ofColumn(kWords, word); }, bits_, term);
      const Expr centred = cast(DType::Int32, code) - cast(DType::Int32, ofColumn(kZeros, block));
      return cast(DType::Float32, centred) * cast(DType::Float32, ofColumn(kScales, block));
    };
    Factor weights{op_.name + ".columns", {op_.dims(kRows)[1], op_.result.dim(1)}, 0, 1, at};
    weights.keepsInfinities = false;
    weights.isRunTime = true;
    return defineNarrowMatmul(op_, weights);
  }

  /// Rounds each run of a row with a scale of its own. One term of the sum is a whole run.
  int defineRounded(bool hasTwoDigits) const {
    const int64_t length = std::min(block_, kLongestRoundedRun);
    const Dims runs{op_.dims(kRows)[0], op_.shape(kRows)[1] / length};
    const Dims terms{runs[0], runs[1], length};
    Factor factor{op_.name + ".rows", terms, 2, 1, [&](const Indices& at) {
                    return op_.at(kRows, {at[0], at[1] * length + at[2]});
                  }};
    factor.extraBits = hasTwoDigits ? kLowDigitBits : 0;
    const NarrowFactor rounded(program_, NarrowFormat::Int8, factor);
    const int sums = program_.reduce(op_.name + ".sums", runs, ScalarOp::Add, {length},
                                     rounded.termAt(axesOf(terms)));

    const Index run = Var{2, runs[1].constant()};
    const Index block = run / (block_ / length);
    const auto addDots = [&](Expr sum, const std::string& name, const auto& digitOf) {
      const Dims quads{runs[0], runs[1], length / kTermsPerQuad};
      Indices source = axesOf(quads);
      const Var part = program_.newLookupVar(kTermsPerQuad);
      source[2] = source[2] * kTermsPerQuad + part;
      const int digits = program_.compute(
          name, quads,
          pack(DType::Int32, part, cast(DType::Int8, digitOf(rounded.termAt(source)))));
      for (int64_t quad = 0; quad < quads[2].constant(); ++quad) {
        sum = sum + call(ScalarOp::DotQuads, {codesOfQuad(wordsFrom(run * length), bits_, quad),
                                              program_.at(digits, {row_, run, quad})});
      }
      return sum;
    };
    const auto integer = [](int64_t value) { return integerLiteral(DType::Int32, value); };
    const auto shifted = [&](ScalarOp shift, const Expr& value) {
      return call(shift, {value, integer(kLowDigitBits)});
    };
    const auto high = [&](const Expr& term) { return shifted(ScalarOp::ShiftRight, term); };
    const auto low = [&](const Expr& term) {
      return hasTwoDigits ? call(ScalarOp::And, {term, integer((1 << kLowDigitBits) - 1)}) : term;
    };
    Expr sum = addDots(offsetAt(sums, run, block), op_.name + ".words", low);
    if (hasTwoDigits)
      sum = sum + shifted(ScalarOp::ShiftLeft, addDots(integer(0), op_.name + ".high", high));
    return program_.reduce(op_.name, op_.result.dims(), ScalarOp::Add, {runs[1]},
                           cast(DType::Float32, sum) * scaleAt(block) *
                               program_.at(rounded.stages().scales, {row_, run}));
  }

 private:
  /// Of the result's column, and of its row's expert.
  Expr weightAt(BlockOperand operand, const Index& position) const {
    const Index column = op_.axes()[1];
    if (op_.shape(operand).empty()) return op_.at(operand, {});
    if (count(op_.inputs) == kExperts) return op_.at(operand, {position, column});
    return ofExpert(op_, operand, op_.at(kExperts, {row_}), {position, column});
  }

  WordSource wordsFrom(const Index& term) const {
    const int64_t group = termsPerGroup(bits_);
    return [this, first = term / group * wordsFor(group, bits_)](const Index& word) {
      return weightAt(kWords, first + word);
    };
  }

  Expr zeroAt(const Index& block) const { return cast(DType::Int32, weightAt(kZeros, block)); }
  Expr scaleAt(const Index& block) const { return cast(DType::Float32, weightAt(kScales, block)); }

  /// What the zero point takes off the products of a run. If there is only one, all columns share
  /// it.
  Expr offsetAt(int sums, const Index& run, const Index& block) const {
    const Expr factor = zeroOf(DType::Int32) - zeroAt(block);
    if (!op_.shape(kZeros).empty()) return factor * program_.at(sums, {row_, run});
    Stage& stage = program_[sums];
    stage.body = stage.body * factor;
    return program_.at(sums, {row_, run});
  }

  const OpCall& op_;
  Program& program_;
  int64_t bits_;
  int64_t blocks_;
  int64_t block_;
  Index row_;
};

int defineBlockMatmul(const OpCall& op) {
  const std::optional<NarrowFormat> format = formatOfRows(op);
  const BlockProduct product(op);
  if (op.has(kUnpackedAttribute.name) && !takesSingleRowApart(op)) return product.defineUnpacked();
  return format ? product.defineRounded(format == NarrowFormat::Int16) : product.defineExactly();
}

/// Takes the words, the indices of some columns, the scales and the zero points.
TensorType inferGatherBlocks(const OpTypes& op) {
  const int64_t depth =
      checkBlocks(op.number("bits"), op.inputs[0], op.inputs[kScales], op.inputs[kZeros], 2);
  return typeOfColumns(DType::Float32, op.inputs[1], depth);
}

int defineGatherBlocks(const OpCall& op) {
  const int64_t bits = op.number("bits");
  const Index term = op.axes().back();
  const Index block = term / (op.result.shape.back() / op.shape(kScales)[0]);
  ColumnLookup column(op);
  const Expr code = codeAt([&](const Index& word) { return column.at(0, word); }, bits, term);
  const Expr zero = op.shape(kZeros).empty() ? op.at(kZeros, {}) : column.at(kZeros, block);
  const Expr centred = cast(DType::Int32, code) - cast(DType::Int32, zero);
  return column.define(cast(DType::Float32, centred) *
                       cast(DType::Float32, column.at(kScales, block)));
}

constexpr std::array kBlockAttributes{kBitsAttribute,     kRoundedAttribute,   kNarrowAttribute,
                                      kUnpackedAttribute, kSingleRowAttribute, kTiedAttribute};
constexpr std::array kGatherBlocksAttributes{kBitsAttribute};
constexpr std::array kBlockOps{
    OpDef{"block_matmul", Fusion::Heavy, 0, inferBlockMatmul, defineBlockMatmul, kBlockAttributes},
    OpDef{"gather_blocks", Fusion::Injective, 4, inferGatherBlocks, defineGatherBlocks,
          kGatherBlocksAttributes}};

}  // namespace

std::span<const OpDef> blockProductOps() { return kBlockOps; }

}  // namespace hone
