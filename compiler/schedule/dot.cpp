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
  const bool widensFloat = factor->op == ScalarOp::FromBfloat || factor->op == ScalarOp::FromHalf;
  return widensInteger || widensFloat ? &read : nullptr;
}

/// The one index of `read` that advances with `axis`, or -1.
int positionAlong(const ExprNode& read, int axis) {
  const auto uses = [&](const Index& index) { return index.uses(axis); };
  const auto found = std::ranges::find_if(read.indices, uses);
  if (std::ranges::count_if(read.indices, uses) != 1 || found->stride(axis) <= 0) return -1;
  return static_cast<int>(found - read.indices.begin());
}

/// The words of one sum, in runs of as many as a micro-kernel takes at once.
struct Words {
  Words(const Dim& depth, const MicroKernel& kernel) : terms(kernel.termsPerWord()) {
    const Dim all = ceilDiv(depth, terms);
    runs = ceilDiv(all, kernel.words);
    run = all.varies() ? kernel.words
                       : ceilDiv(all.constant(), std::max<int64_t>(runs.constant(), 1));
  }

  int terms;  ///< Of one word.
  Dim runs;
  int64_t run = 1;
};

const MicroKernel* kernelOf(const DotForm& form, const NarrowProduct& product) {
  const bool feedsPairs =
      product.isOfIntegers() && (form == kSingleTerms || form == kPairsWithByteWeights);
  return microKernelFor(feedsPairs ? kShortPairs : form, product.widening);
}

/// Adds a stage of words that each hold some elements of `read` along `axis`, as `convert` makes
/// them, and returns the read of word `number`.
Expr packWords(Program& program, const std::string& name, const ExprNode& read, int axis,
               const Words& words, const Index& number, DType word,
               const std::function<Expr(Expr)>& convert) {
  const int position = positionAlong(read, axis);
  const int64_t stride = *read.indices[position].stride(axis);
  const Index first = read.indices[position].substitute({{axis, number * words.terms}});
  // Words start as far apart as all reads allow; those of a sliding window overlap.
  int64_t spacing = std::gcd(stride * words.terms, first.constant());
  for (const Index::Term& term : first.terms()) spacing = std::gcd(spacing, term.scale);
  Dims shape = program[read.tensor].type.dims();
  const Dim extent = std::exchange(shape[position], ceilDiv(shape[position], spacing));
  if (words.run > 1 && first == number * words.terms) shape[position] = words.runs * words.run;
  const Var part = program.newLookupVar(words.terms);
  Indices source = axesOf(shape);
  source[position] = source[position] * spacing + Index(part) * stride;
  const Expr element = program.below(source[position], extent, load(read.type, read.tensor, source),
                                     zeroOf(read.type));
  Indices indices = read.indices;
  indices[position] = first / spacing;
  const int stage = program.compute(name, shape, pack(word, part, convert(element)));
  program[stage].isRunTime = program[read.tensor].isRunTime;
  return load(word, stage, indices);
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

DType dataPartOf(const MicroKernel& kernel) {
  if (kernel.form().weightBytes == 2) return DType::Int16;
  return kernel.form().isDataUnsigned ? DType::UInt8 : DType::Int8;
}

DType signedTypeOf(int bytes) {
  return bytes == 1   ? DType::Int8
         : bytes == 2 ? DType::Int16
         : bytes == 4 ? DType::Int32
                      : DType::Int64;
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

std::optional<NarrowProduct> narrowProductOf(const Program& program, int id) {
  const Stage& stage = program[id];
  if (!stage.reduces() || stage.reducer != ScalarOp::Add || stage.body->kind != ExprKind::Apply ||
      stage.body->op != ScalarOp::Mul) {
    return std::nullopt;
  }
  const std::vector<Expr>& factors = stage.body->args;
  NarrowProduct product{narrowLoad(factors[0]), narrowLoad(factors[1]), factors[0]->op};
  if (product.data == nullptr || product.weights == nullptr || factors[1]->op != product.widening)
    return std::nullopt;
  int axis = stage.axisCount() - 1;
  while (axis > stage.rank() && stage.extent(axis) == 1) --axis;
  const auto isWhole = [&](const ExprNode& read) {
    const int position = positionAlong(read, axis);
    return position >= 0 && read.indices[position] == Index(Var{axis, stage.extent(axis)}) &&
           program[read.tensor].dim(position) == stage.dim(axis);
  };
  const int position = positionAlong(*product.data, axis);
  if (isWhole(*product.weights) && position >= 0 && !product.data->indices[position].usesExtent()) {
    product.axis = axis;
    product.depth = stage.dim(axis);
    product.hasOwnWords = isWhole(*product.data);
  }
  return product;
}

std::string_view NarrowProduct::whyNot(const DotForm& form) const {
  const MicroKernel* kernel = kernelOf(form, *this);
  if (kernel == nullptr) return "no instruction takes these factors in this form";
  if ((form.weightBytes == 1 && weights->type != DType::Int8) ||
      info(data->type).bytes > info(dataPartOf(*kernel)).bytes)
    return "the operands are too wide for this form";
  if (form == kSingleTerms) return "";
  if (axis < 0) return "no reduction axis can be packed";
  // Zero weights fill the last word. They cancel any integer that they meet, but no infinity.
  const Words words(depth, *kernel);
  const bool isFilled = words.runs * (words.run * words.terms) != depth;
  if (isFilled && !hasOwnWords && (!isOfIntegers() || kernel->words > 1))
    return "the last word of a sum would hold terms of another";
  return "";
}

int applyTo(const Subject& subject, const steps::Dot& step) {
  subject.requireUnscheduled();
  Program& program = subject.program();
  const Stage whole = subject.stage();
  const std::optional<NarrowProduct> product = narrowProductOf(program, subject.id);
  require(product.has_value(), "the stage is not a sum of products of 8-bit or 16-bit factors");
  const std::string_view problem = product->whyNot(step.form);
  require(problem.empty(), "{}", problem);
  if (step.form == kSingleTerms) {
    const Expr term = singleTerm(program, whole, *product->weights);
    subject.stage().body = term;
    return subject.id;
  }
  const MicroKernel& kernel = *kernelOf(step.form, *product);
  const Words words(product->depth, kernel);
  const int axis = product->axis;
  Dims reduction = whole.reductionDims();
  reduction[axis - whole.rank()] = words.runs;
  if (kernel.words > 1) reduction.push_back(words.run);
  const Index number =
      Index(Var{axis, words.runs.capacity()}) * words.run + Var{whole.axisCount(), words.run};

  // Bytes of the other signedness are shifted by 128, which the sum of the weights takes back.
  const DType dataPart = dataPartOf(kernel);
  const bool shifts = info(dataPart).bytes == 1 && dataPart != product->data->type;
  const Expr data =
      packWords(program, whole.name + ".words", *product->data, axis, words, number, kernel.word,
                [&](Expr element) {
                  element = cast(dataPart, element);
                  return shifts ? call(ScalarOp::Xor, {element, literal(dataPart, 128)}) : element;
                });
  const int weightBytes = step.form.weightBytes;
  const Expr weights =
      packWords(program, whole.name + ".weights", *product->weights, axis, words, number,
                signedTypeOf(words.terms * weightBytes),
                [&](const Expr& element) { return cast(signedTypeOf(weightBytes), element); });
  Expr body = dotBy(kernel, data, weights);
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
