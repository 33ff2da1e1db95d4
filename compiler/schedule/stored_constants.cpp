#include "compiler/schedule/stored_constants.h"

#include <map>

#include "compiler/loops/interpreter.h"

namespace hone {
namespace {

/// The narrow type that holds each value of a float32 expression exactly, if there is one.
std::optional<DType> narrowTypeOf(const Program& program, const Expr& expr) {
  if (expr->kind == ExprKind::Load) {
    const Stage& source = program[expr->tensor];
    if (!source.isComputed() || source.reduces() || source.isRunTime) return std::nullopt;
    return narrowTypeOf(program, source.body);
  }
  if (expr->kind == ExprKind::Guard && sameLiteral(expr->args[1], floatLiteral(0)))
    return narrowTypeOf(program, expr->args[0]);
  if (expr->kind != ExprKind::Apply || expr->op != ScalarOp::Cast) return std::nullopt;
  const Expr& narrow = expr->args[0];
  const bool isWeight = narrow->kind == ExprKind::Load && info(narrow->type).bytes <= 2 &&
                        program[narrow->tensor].source == Stage::Source::Constant;
  return isWeight ? std::optional(narrow->type) : std::nullopt;
}

}  // namespace

DType storedTypeOf(const Program& program, int stage) {
  const TensorType& type = program[stage].type;
  if (type.dtype != DType::Float32) return type.dtype;
  const std::optional<DType> narrow = narrowTypeOf(program, load(type.dtype, stage, {}));
  return narrow && program.constantStages()[stage] ? *narrow : type.dtype;
}

void readConstantsAsStored(Program& program) {
  std::map<int, DType> narrow;
  const std::vector<int> stages = program.ancestors(program.output());
  for (const int id : stages) {
    if (const DType stored = storedTypeOf(program, id); stored != program[id].type.dtype)
      narrow[id] = stored;
  }
  if (narrow.empty()) return;
  const auto widen = [&](const ExprNode& read, const Indices& indices) {
    const auto stored = narrow.find(read.tensor);
    return stored == narrow.end() ? nullptr
                                  : cast(read.type, load(stored->second, read.tensor, indices));
  };
  for (const int id : stages) {
    Stage& stage = program[id];
    if (stage.isComputed()) stage.body = rewrite(stage.body, {}, widen);
    if (!narrow.contains(id)) continue;
    stage.type.dtype = narrow[id];
    stage.body = cast(narrow[id], stage.body);
  }
}

Tensor storedForm(const Program& program, int stage, const Layout& layout, const Tensor& value) {
  const DType stored = storedTypeOf(program, stage);
  if (stored == value.type().dtype) return layout.applyTo(value);
  const Shape& shape = value.type().shape;
  Program narrowing;
  const int wide =
      narrowing.add({.name = "wide", .type = value.type(), .source = Stage::Source::Input});
  narrowing.compute("narrow", shape, cast(stored, narrowing.at(wide, axesOver(shape))));
  return layout.applyTo(interpret(narrowing, {value}));
}

}  // namespace hone
