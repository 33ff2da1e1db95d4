// Rewrites the product of a softmax so that no stage needs a whole row of scores at once.
//
// Each block of a row is shifted by its own maximum, and gives a share of the result. The shares
// are then rescaled to the row's maximum, as a running softmax does step by step.
#include <cfloat>

#include "compiler/ops/softmax.h"
#include "compiler/schedule/algorithms.h"
#include "compiler/schedule/primitives.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

bool isPlainLoad(const Program& program, const Expr& expr) {
  return expr->kind == ExprKind::Load &&
         expr->indices == axesOver(program[expr->tensor].type.shape);
}

bool isCallOf(const Expr& expr, ScalarOp op) {
  return expr->kind == ExprKind::Apply && expr->op == op;
}

/// Whether no earlier step has rewritten the stages between the scores and `weights`.
bool isAsDefined(const Program& program, int weights, const SoftmaxStages& softmax) {
  const Expr& kept = program[weights].body;
  if (!isPlainLoad(program, kept)) return false;
  const Expr& normalized = program[kept->tensor].body;
  const Expr& power = program[softmax.exp].body;
  const Stage& sum = program[softmax.sum];
  return isCallOf(normalized, ScalarOp::Mul) && isPlainLoad(program, normalized->args[0]) &&
         count(power->args) == 1 && isCallOf(power->args[0], ScalarOp::Sub) &&
         isPlainLoad(program, power->args[0]->args[0]) && count(sum.reduction) == 1 &&
         sum.body->kind == ExprKind::Load && sum.body->indices.back().uses(sum.rank());
}

template <class List>
List withLast(List list, const typename List::value_type& last) {
  list.back() = last;
  return list;
}

/// The stages of the blocks have the product's axes, with that of the blocks before its rows.
class SoftmaxSplitter {
 public:
  SoftmaxSplitter(const Subject& subject, const SoftmaxStages& softmax, int64_t terms)
      : program_(subject.program()),
        product_(subject.stage()),
        power_(program_[softmax.exp].body),
        terms_(terms),
        blocks_(product_.reduction[0] / terms),
        blockAxis_(product_.rank() - 2),
        columns_(product_.type.shape.back()) {}

  /// Each row of it holds a block's product, then the sum of its powers, then its shift.
  int addShares() {
    const Shape one = shapeOfBlocks(1);
    const Indices row = axesOver(one);
    const Index term = Var{count(one), terms_};
    const int peak =
        program_.reduce(nameOf("peak"), one, ScalarOp::Max, {terms_}, scoreAt(row, term));
    // A block that a mask hides has the maximum -inf, and must not give NaN.
    const auto shiftAt = [&](const Indices& at) {
      return call(ScalarOp::Max, {program_.at(peak, withLast(at, 0)), floatLiteral(-FLT_MAX)});
    };
    const Indices point = axesOver(shapeOfBlocks(terms_));
    const int powers = program_.compute(nameOf("exp"), shapeOfBlocks(terms_),
                                        exp(scoreAt(point, point.back()) - shiftAt(point)));
    const int sum = program_.reduce(nameOf("sum"), one, ScalarOp::Add, {terms_},
                                    program_.at(powers, withLast(row, term)));
    const Indices result = axesOver(shapeOfBlocks(columns_));
    const int part =
        program_.reduce(nameOf("part"), shapeOfBlocks(columns_), ScalarOp::Add, {terms_},
                        program_.at(powers, withLast(result, term)) *
                            rewrite(product_.body->args[1], bindAxes(inProduct(result, term))));

    const Indices at = axesOver(shapeOfBlocks(columns_ + 2));
    const Expr totals =
        guard({{at.back(), 0, columns_ + 1}}, program_.at(sum, withLast(at, 0)), shiftAt(at));
    const int shares =
        program_.compute(nameOf("shares"), shapeOfBlocks(columns_ + 2),
                         guard({{at.back(), 0, columns_}}, program_.at(part, at), totals));
    program_[part].isKept = program_[shares].isKept = true;
    return shares;
  }

  /// A term of the sum over the blocks that gives the product.
  Expr combine(int shares) {
    const auto shareAt = [&](Indices at, const Index& block) {
      at.insert(at.begin() + blockAxis_, block);
      return program_.at(shares, at);
    };
    const Shape one = withLast(product_.type.shape, 1);
    const Indices row = axesOver(one);
    const Index block = Var{product_.rank(), blocks_};
    const int top = program_.reduce(nameOf("top"), one, ScalarOp::Max, {blocks_},
                                    shareAt(withLast(row, columns_ + 1), block));
    const Shape each = withLast(one, blocks_);
    const Indices at = axesOver(each);
    const int factors = program_.compute(
        nameOf("factors"), each,
        exp(shareAt(withLast(at, columns_ + 1), at.back()) - program_.at(top, withLast(at, 0))));
    const int total = program_.reduce(
        nameOf("total"), one, ScalarOp::Add, {blocks_},
        program_.at(factors, withLast(row, block)) * shareAt(withLast(row, columns_), block));
    const int weights = program_.compute(
        nameOf("weights"), each, program_.at(factors, at) / program_.at(total, withLast(at, 0)));
    const Indices result = axesOver(product_.type.shape);
    return program_.at(weights, withLast(result, block)) * shareAt(result, block);
  }

 private:
  std::string nameOf(std::string_view part) const {
    return fmt::format("{}.{}", product_.name, part);
  }
  Expr exp(const Expr& exponent) const { return call(power_->op, {exponent}); }

  Shape shapeOfBlocks(int64_t last) const {
    Shape shape = withLast(product_.type.shape, last);
    shape.insert(shape.begin() + blockAxis_, blocks_);
    return shape;
  }

  /// All axes of the product, at one term of a block.
  Indices inProduct(Indices at, const Index& term) const {
    at.push_back(at[blockAxis_] * terms_ + term);
    at.erase(at.begin() + blockAxis_);
    return at;
  }

  Expr scoreAt(const Indices& at, const Index& term) const {
    const Expr weight = rewrite(product_.body->args[0], bindAxes(inProduct(at, term)));
    return rewrite(power_->args[0]->args[0], bindAxes(weight->indices));
  }

  Program& program_;
  Stage product_;
  Expr power_;
  int64_t terms_;  ///< Of one block.
  int64_t blocks_;
  int blockAxis_;
  int64_t columns_;
};

}  // namespace

std::optional<SoftmaxStages> softmaxInProduct(const Program& program, int id) {
  const Stage& stage = program[id];
  if (!isFloatProduct(stage) || stage.rank() < 2 || count(stage.reduction) != 1)
    return std::nullopt;
  const Expr& weight = stage.body->args[0];
  if (weight->kind != ExprKind::Load || !program[weight->tensor].isKept) return std::nullopt;
  const auto isOfRow = [&](const Index& index) {
    return !index.uses(stage.rank() - 1) && !index.uses(stage.rank());
  };
  const bool sumsWholeRows =
      !weight->indices.empty() &&
      weight->indices.back() == Index(Var{stage.rank(), stage.reduction[0]}) &&
      program[weight->tensor].type.dims().back() == stage.reductionDims()[0] &&
      std::all_of(weight->indices.begin(), weight->indices.end() - 1, isOfRow);
  if (!sumsWholeRows) return std::nullopt;
  const std::optional<SoftmaxStages> softmax = softmaxBehind(program, weight->tensor);
  return softmax && isAsDefined(program, weight->tensor, *softmax) ? softmax : std::nullopt;
}

int applyTo(const Subject& subject, const steps::SplitSoftmax& step) {
  subject.requireUnscheduled();
  Program& program = subject.program();
  const std::optional<SoftmaxStages> found = softmaxInProduct(program, subject.id);
  if (!found) fail("the stage does not multiply the kept rows of a softmax");
  const SoftmaxStages& softmax = *found;
  const Stage product = subject.stage();
  // Where extents vary, a row is always one block.
  const bool isOneBlock = product.varies() || step.terms == product.reduction[0];
  require(isOneBlock || (step.terms > 0 && product.reduction[0] % step.terms == 0),
          "the terms of a block must divide the {} of a row", product.reduction[0]);
  if (!isOneBlock) {
    SoftmaxSplitter splitter(subject, softmax, step.terms);
    const int shares = splitter.addShares();
    subject.redefine({product.reduction[0] / step.terms}, splitter.combine(shares));
    return shares;
  }
  const Indices& at = product.body->args[0]->indices;
  const int part =
      program.reduce(product.name + ".part", product.type.dims(), ScalarOp::Add,
                     product.reductionDims(), program.at(softmax.exp, at) * product.body->args[1]);
  subject.redefine({}, program.at(part, axesOver(product.type.shape)) *
                           program.at(softmax.scale, withLast(at, 0)));
  return part;
}

}  // namespace hone
