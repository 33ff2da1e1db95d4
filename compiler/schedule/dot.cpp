// Rewrites a sum of products of narrow factors into one over words that hold several terms each.

#include <array>
#include <numeric>

#include "compiler/schedule/primitives.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

const ExprNode* narrowLoad(const Expr& factor) {
  if (factor->kind != ExprKind::Apply || factor->args[0]->kind != ExprKind::Load) return nullptr;
  const ExprNode& read = *factor->args[0];
  const bool widensInteger =
      factor->op == ScalarOp::Cast && factor->type == DType::Int32 && isNarrowInteger(read.type);
  return widensInteger || factor->op == ScalarOp::FromBfloat ? &read : nullptr;
}

/// The one index of `read` that advances with `axis`, or -1.
int positionAlong(const ExprNode& read, int axis) {
  const auto uses = [&](const Index& index) { return index.uses(axis); };
  const auto found = std::ranges::find_if(read.indices, uses);
  if (std::ranges::count_if(read.indices, uses) != 1 || found->stride(axis) <= 0) return -1;
  return static_cast<int>(found - read.indices.begin());
}

/// Adds a stage of words that each hold `terms` elements of `read` along `axis`, as `convert` makes
/// them, and returns the read of it. `axis` counts words from then on.
Expr packWords(Program& program, const std::string& name, const ExprNode& read, Var axis, int terms,
               DType word, const std::function<Expr(Expr)>& convert) {
  const int position = positionAlong(read, axis.id);
  const int64_t stride = *read.indices[position].stride(axis.id);
  const Index first = read.indices[position].substitute({{axis.id, Index(axis) * terms}});
  // Words start as far apart as all reads allow; those of a sliding window overlap.
  int64_t spacing = std::gcd(stride * terms, first.constant());
  for (const Index::Term& term : first.terms()) spacing = std::gcd(spacing, term.scale);
  Dims shape = program[read.tensor].type.dims();
  const Dim extent = std::exchange(shape[position], ceilDiv(shape[position], spacing));
  const Var part = program.newLookupVar(terms);
  Indices source = axesOf(shape);
  source[position] = source[position] * spacing + Index(part) * stride;
  const Expr element = program.below(source[position], extent, load(read.type, read.tensor, source),
                                     zeroOf(read.type));
  Indices indices = read.indices;
  indices[position] = first / spacing;
  return load(word, program.compute(name, shape, pack(word, part, convert(element))), indices);
}

/// One term a word: the weight's upper half is zero, so the data's does not count.
Expr singleTerm(Program& program, const Stage& stage, const ExprNode& weights) {
  const Dims shape = program[weights.tensor].type.dims();
  const Expr weight = cast(DType::Int16, load(weights.type, weights.tensor, axesOf(shape)));
  const int words = program.compute(stage.name + ".weights", shape,
                                    cast(DType::Int32, cast(DType::UInt16, weight)));
  return call(ScalarOp::DotPairs,
              {stage.body->args[0], load(DType::Int32, words, weights.indices)});
}

DType dataPartOf(const DotForm& form) {
  if (form.terms != 4) return DType::Int16;
  return form.isDataUnsigned ? DType::UInt8 : DType::Int8;
}

/// The sum of the weights that each result of `stage` takes.
Expr sumOfWeights(Program& program, const Stage& stage) {
  Dims shape = stage.type.dims();
  for (int axis = 0; axis < stage.rank(); ++axis)
    shape[axis] = usesVar(stage.body->args[1], axis) ? shape[axis] : 1;
  const int sums = program.reduce(stage.name + ".sums", shape, ScalarOp::Add, stage.reductionDims(),
                                  stage.body->args[1]);
  return program.at(sums, axesOf(shape));
}

}  // namespace

std::optional<NarrowProduct> narrowProductOf(const Stage& stage) {
  if (!stage.reduces() || stage.reducer != ScalarOp::Add || stage.body->kind != ExprKind::Apply ||
      stage.body->op != ScalarOp::Mul) {
    return std::nullopt;
  }
  NarrowProduct product{narrowLoad(stage.body->args[0]), narrowLoad(stage.body->args[1])};
  if (product.data == nullptr || product.weights == nullptr) return std::nullopt;
  int axis = stage.axisCount() - 1;
  while (axis > stage.rank() && stage.extent(axis) == 1) --axis;
  const int position = positionAlong(*product.weights, axis);
  if (position >= 0 && positionAlong(*product.data, axis) >= 0 &&
      !product.data->indices[positionAlong(*product.data, axis)].usesExtent() &&
      product.weights->indices[position] == Index(Var{axis, stage.extent(axis)})) {
    product.axis = axis;
  }
  return product;
}

int applyTo(const Subject& subject, const steps::Dot& step) {
  subject.requireUnscheduled();
  Program& program = subject.program();
  const Stage whole = subject.stage();
  const std::optional<NarrowProduct> product = narrowProductOf(whole);
  require(product.has_value(), "the stage is not a sum of products of 8-bit or 16-bit factors");
  const bool isOfBfloats = product->isOfBfloats();
  require(!isOfBfloats || step.form == kShortPairs, "bfloat16 goes in pairs");
  constexpr std::array kForms{kSingleTerms, kShortPairs, kPairsWithByteWeights, kSignedQuads,
                              kUnsignedQuads};
  require(contains(kForms, step.form), "there is no such form of dot product");
  const int terms = step.form.terms;
  const DType dataPart = dataPartOf(step.form);
  const DType weightPart = step.form.weightBytes == 1 ? DType::Int8 : DType::Int16;
  require((weightPart != DType::Int8 || product->weights->type == DType::Int8) &&
              info(product->data->type).bytes <= info(dataPart).bytes,
          "the operands are too wide for this form");
  if (terms == 1) {
    const Expr term = singleTerm(program, whole, *product->weights);
    subject.stage().body = term;
    return subject.id;
  }
  require(product->axis >= 0 && program[product->weights->tensor].dim(positionAlong(
                                    *product->weights, product->axis)) == whole.dim(product->axis),
          "no reduction axis can be packed");

  // Bytes of the other signedness are shifted by 128, which the sum of the weights takes back.
  const bool shifts = terms == 4 && dataPart != product->data->type;
  const Dim words = ceilDiv(whole.dim(product->axis), terms);
  const Var axis{product->axis, words.capacity()};
  const Expr data =
      packWords(program, whole.name + ".words", *product->data, axis, terms,
                dataPart == DType::UInt8 ? DType::UInt32 : DType::Int32, [&](Expr element) {
                  element = cast(dataPart, element);
                  return shifts ? call(ScalarOp::Xor, {element, literal(dataPart, 128)}) : element;
                });
  const Expr weights = packWords(program, whole.name + ".weights", *product->weights, axis, terms,
                                 terms * step.form.weightBytes == 2 ? DType::Int16 : DType::Int32,
                                 [&](const Expr& element) { return cast(weightPart, element); });
  Dims reduction = whole.reductionDims();
  reduction[axis.id - whole.rank()] = words;
  const ScalarOp onIntegers = terms == 2 ? ScalarOp::DotPairs : ScalarOp::DotQuads;
  Expr body = call(isOfBfloats ? ScalarOp::DotBfloats : onIntegers, {data, weights});
  if (shifts) {
    const int shifted = program.reduce(whole.name + ".shifted", whole.type.dims(), ScalarOp::Add,
                                       std::exchange(reduction, {}), body);
    body =
        program.at(shifted, axesOver(whole.type.shape)) +
        sumOfWeights(program, whole) * literal(DType::Int32, dataPart == DType::UInt8 ? -128 : 128);
  }
  subject.redefine(reduction, body);
  return subject.id;
}

}  // namespace hone
