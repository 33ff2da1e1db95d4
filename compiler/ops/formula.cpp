// The operators that a user defines, by a formula for one element of the result.
#include <array>
#include <map>

#include "compiler/ops/formula_syntax.h"
#include "compiler/ops/formula_values.h"
#include "compiler/ops/op.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// A piece counts once for each set of conditions under which it is used.
constexpr int kMostFormulaPieces = 1 << 16;

/// Turns a formula into a tensor expression, and proves that each index stays within its tensor.
class FormulaReader {
 public:
  /// Without `axes`, an operand is read by its name alone, as broadcasting pairs it.
  FormulaReader(const OpCall& op, std::optional<Indices> axes) : op_(op), axes_(std::move(axes)) {}

  Expr read(const Phrase& phrase) {
    Scope whole;
    return valueOf(phrase, whole).expr;
  }

 private:
  /// The conditions that hold in a part of the formula, and what has been read there.
  struct Scope {
    Bounds known;
    std::map<const Phrase*, FormulaValue> values;
  };
  using Branch = std::function<FormulaValue(Scope&)>;

  FormulaValue valueOf(const Phrase& phrase, Scope& scope) {
    if (const auto found = scope.values.find(&phrase); found != scope.values.end())
      return found->second;
    countPiece();
    const FormulaValue value = phrase.kind == Phrase::Kind::Word      ? valueOfWord(phrase, scope)
                               : phrase.kind == Phrase::Kind::Element ? element(phrase, scope)
                                                                      : valueOfCall(phrase, scope);
    return scope.values[&phrase] = value;
  }

  void countPiece() {
    require(++pieces_ <= kMostFormulaPieces,
            "the formula exceeds the limit of {} pieces; use a reduction, or several stages",
            kMostFormulaPieces);
  }

  static std::optional<int> numbered(std::string_view word, char letter, int limit) {
    const int64_t number = word[0] == letter ? parseInteger(word.substr(1)).value_or(-1) : -1;
    return number >= 0 && number < limit ? std::optional(static_cast<int>(number)) : std::nullopt;
  }

  FormulaValue valueOfWord(const Phrase& phrase, const Scope& scope) const {
    if (const std::optional<FormulaValue> number = numberIn(phrase.head)) return *number;
    const std::optional<int> number = axes_ ? numbered(phrase.head, 'i', count(*axes_))
                                            : numbered(phrase.head, 'x', count(op_.inputs));
    if (!number) fail("the formula cannot use {}", quote(phrase.head));
    return axes_ ? valueOfAxes((*axes_)[*number], DType::Int32, scope.known)
                 : anyValue(op_.broadcastAt(*number, op_.axes()));
  }

  FormulaValue element(const Phrase& phrase, Scope& scope) {
    const std::optional<int> operand = numbered(phrase.head, 'x', count(op_.inputs));
    if (!operand || !axes_ || phrase.parts.size() != op_.shape(*operand).size())
      fail("{} is no element of an operand", quote(phrase.text));
    Indices indices;
    std::vector<std::pair<Var, Expr>> lookups;
    for (const PhrasePtr& part : phrase.parts) {
      const FormulaValue at = valueOf(*part, scope);
      const int64_t extent = op_.shape(*operand)[indices.size()];
      require(at.isInteger(), "an index of {} is {}; cast it to an integer", phrase.text,
              info(at.dtype()).name);
      require(
          at.lowest > at.highest || (at.lowest >= 0 && at.highest < static_cast<double>(extent)),
          "{} can leave its tensor: axis {} has {} elements, but {} runs from {:.0f} to {:.0f}; "
          "read it under a condition on the axes, or limit the index with min and max",
          phrase.text, indices.size(), extent, part->text, at.lowest, at.highest);
      if (!at.index)
        lookups.emplace_back(op_.program.newLookupVar(extent), cast(DType::Int64, at.expr));
      indices.push_back(at.index ? *at.index : lookups.back().first);
    }
    Expr value = op_.at(*operand, indices);
    for (const auto& [var, position] : lookups) value = lookup(var, position, value);
    return anyValue(value);
  }

  FormulaValue valueOfCall(const Phrase& phrase, Scope& scope) {
    const std::vector<PhrasePtr>& parts = phrase.parts;
    if (phrase.head == "if" && count(parts) == 3) {
      return choose(
          *parts[0], scope, [&](Scope& inner) { return valueOf(*parts[1], inner); },
          [&](Scope& inner) { return valueOf(*parts[2], inner); });
    }
    std::vector<FormulaValue> operands;
    operands.reserve(parts.size());
    for (const PhrasePtr& part : parts) operands.push_back(valueOf(*part, scope));
    return applyFunction(phrase.head, operands, scope.known);
  }

  /// Whether some part of it is a comparison of indices.
  bool testsAxes(const Phrase& condition, Scope& scope) {
    countPiece();
    const std::string_view head = condition.head;
    if (head == "not" || head == "and" || head == "or") {
      return std::ranges::any_of(condition.parts,
                                 [&](const PhrasePtr& part) { return testsAxes(*part, scope); });
    }
    return (head == "<" || head == "<=" || head == "==") &&
           valueOf(*condition.parts[0], scope).index && valueOf(*condition.parts[1], scope).index;
  }

  /// Only under a test of the axes is a branch left out. Else both are computed.
  FormulaValue choose(const Phrase& condition, Scope& scope, const Branch& then,
                      const Branch& otherwise) {
    const Expr holds = valueOf(condition, scope).expr;
    require(holds->type == DType::Bool, "the condition {} is {}, not bool", condition.text,
            info(holds->type).name);
    const std::vector<PhrasePtr>& parts = condition.parts;
    if (!testsAxes(condition, scope)) {
      return either(then(scope), otherwise(scope), [&](const Expr& a, const Expr& b) {
        return call(ScalarOp::Select, {holds, a, b});
      });
    }
    const Branch rest = [&](Scope& inner) { return choose(*parts.back(), inner, then, otherwise); };
    if (condition.head == "not") return choose(*parts[0], scope, otherwise, then);
    if (condition.head == "and") return choose(*parts[0], scope, rest, otherwise);
    if (condition.head == "or") return choose(*parts[0], scope, then, rest);
    const Index excess =
        valueOf(*parts[0], scope).index.value() - valueOf(*parts[1], scope).index.value();
    return chooseByAxes(condition.head, excess, scope, then, otherwise);
  }

  static FormulaValue chooseByAxes(std::string_view sign, const Index& excess, Scope& scope,
                                   const Branch& then, const Branch& otherwise) {
    const auto under = [&](const Bound& bound, const Branch& branch) {
      Scope inner{scope.known};
      inner.known.push_back(bound);
      return branch(inner);
    };
    if (sign == "==") {
      const Bound same = plainly({excess, 0, 1});
      return either(under(same, then), otherwise(scope),
                    [&](const Expr& a, const Expr& b) { return guard({same}, a, b); });
    }
    const int64_t edge = sign == "<" ? 0 : 1;
    const Bound below = plainly({excess, -kNoEdge, edge});
    const Bound above = plainly({excess, edge, kNoEdge});
    // With the number outside, nested guards merge into one, as those of padding do.
    return either(under(below, then), under(above, otherwise), [&](const Expr& a, const Expr& b) {
      return a->kind == ExprKind::Literal ? guard({above}, b, a) : guard({below}, a, b);
    });
  }

  /// The same condition, on an index that rises with its first term.
  static Bound plainly(const Bound& bound) {
    const bool falls = !bound.index.isConstant() && bound.index.terms()[0].scale < 0;
    return falls ? Bound{bound.index * -1, 1 - bound.end, 1 - bound.begin} : bound;
  }

  static FormulaValue either(const FormulaValue& a, const FormulaValue& b,
                             const std::function<Expr(const Expr&, const Expr&)>& join) {
    require(a.dtype() == b.dtype(), "the branches are {} and {}; cast one", info(a.dtype()).name,
            info(b.dtype()).name);
    return valueWithin(join(a.expr, b.expr), std::min(a.lowest, b.lowest),
                       std::max(a.highest, b.highest));
  }

  const OpCall& op_;
  std::optional<Indices> axes_;
  int pieces_ = 0;
};

int defineCompute(const OpCall& op) {
  const Shape& reduction = op.list("reduction");
  Shape extents = op.list("shape");
  checkShape(extents);
  checkShape(reduction);
  extents.insert(extents.end(), reduction.begin(), reduction.end());
  const auto isFit = [](int64_t extent) { return extent > 0 && extent <= INT32_MAX; };
  require(std::ranges::all_of(extents, isFit), "each axis has from 1 to {} points, not {}",
          INT32_MAX, print(extents));
  for (const TensorType& operand : op.inputs)
    require(!operand.varies() && operand.elements() > 0, "an operand varies, or is empty");
  const PhrasePtr phrase = parseFormula(op.attrs.formula);
  FormulaReader reader(op, axesOver(extents));
  if (reduction.empty()) return op.program.compute(op.name, extents, reader.read(*phrase));
  const std::map<std::string_view, ScalarOp> reducers{
      {"reduce_sum", ScalarOp::Add}, {"reduce_min", ScalarOp::Min}, {"reduce_max", ScalarOp::Max}};
  require(reducers.contains(phrase->head) && count(phrase->parts) == 1,
          "the formula of a reduction is reduce_sum, reduce_min or reduce_max of a term");
  const Expr term = reader.read(*phrase->parts[0]);
  requireArithmetic(term->type);
  return op.program.reduce(op.name, op.list("shape"), reducers.at(phrase->head), reduction, term);
}

int defineMap(const OpCall& op) {
  return op.define(FormulaReader(op, std::nullopt).read(*parseFormula(op.attrs.formula)));
}

/// Defines it in a program of its own.
TensorType typeOfDefinition(const OpTypes& op, int (*define)(const OpCall&), const Dims& shape) {
  Program program;
  std::vector<int> stages;
  stages.reserve(op.inputs.size());
  for (const TensorType& type : op.inputs)
    stages.push_back(program.add({fmt::format("x{}", stages.size()), type, Stage::Source::Input}));
  const int result = define({op, program, stages, "result", TensorType::of(DType::Bool, shape)});
  return program[result].type;
}

TensorType inferCompute(const OpTypes& op) { return typeOfDefinition(op, defineCompute, {}); }

TensorType inferMap(const OpTypes& op) {
  Dims shape;
  for (const TensorType& operand : op.inputs) shape = broadcastShapes(shape, operand.dims());
  return typeOfDefinition(op, defineMap, shape);
}

constexpr std::array kComputeAttributes{AttributeDef{"reduction"}, AttributeDef{"shape"}};

constexpr std::array kFormulaOps{
    OpDef{"compute", Fusion::Heavy, 0, inferCompute, defineCompute, kComputeAttributes},
    OpDef{"map", Fusion::Broadcast, 0, inferMap, defineMap},
};

}  // namespace

std::span<const OpDef> formulaOps() { return kFormulaOps; }

}  // namespace hone
