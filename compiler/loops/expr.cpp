#include "compiler/loops/expr.h"

#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "compiler/loops/evaluate.h"
#include "compiler/loops/micro_kernel.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

Expr share(ExprNode node) { return std::make_shared<const ExprNode>(std::move(node)); }

DType resultType(ScalarOp op, DType lastOperand) {
  switch (op) {
    case ScalarOp::Equal:
    case ScalarOp::Less:
    case ScalarOp::LessEqual:
      return DType::Bool;
    case ScalarOp::DotPairs:
    case ScalarOp::DotQuads:
    case ScalarOp::DotOctets:
    case ScalarOp::Nearest:
      return DType::Int32;
    case ScalarOp::ToBfloat:
    case ScalarOp::ToHalf:
      return DType::UInt16;
    case ScalarOp::DotBfloats:
    case ScalarOp::DotHalves:
    case ScalarOp::FromBfloat:
    case ScalarOp::FromHalf:
      return DType::Float32;
    default:
      return lastOperand;
  }
}

class Rewriter {
 public:
  Rewriter(const Bindings& bindings, const LoadRewrite& rewriteLoad,
           std::function<bool(const Bound&)> holds = {})
      : bindings_(bindings), rewriteLoad_(rewriteLoad), holds_(std::move(holds)) {}

  Expr operator()(const Expr& expr) {
    if (expr->kind == ExprKind::Literal) return expr;
    if (expr.use_count() == 1) return rebuild(*expr);
    if (const auto known = done_.find(expr.get()); known != done_.end()) return known->second;
    Expr result = rebuild(*expr);
    return done_[expr.get()] = std::move(result);
  }

 private:
  Expr rebuild(const ExprNode& node) {
    if (node.kind == ExprKind::Load) {
      Indices indices = node.indices;
      for (Index& index : indices) index = index.substitute(bindings_);
      Expr replacement = rewriteLoad_ ? rewriteLoad_(node, indices) : nullptr;
      return replacement ? replacement : load(node.type, node.tensor, std::move(indices));
    }
    if (node.kind == ExprKind::Position) return valueOfIndex(node.indices[0].substitute(bindings_));
    if (node.kind == ExprKind::Guard) {
      auto bounds = simplify(node.bounds, bindings_);
      if (bounds && holds_) std::erase_if(*bounds, holds_);
      if (!bounds || bounds->empty()) return (*this)(node.args[bounds ? 0 : 1]);
      Expr inside = (*this)(node.args[0]);
      return guard(*bounds, std::move(inside), (*this)(node.args[1]));
    }
    ExprNode copy{.kind = node.kind,
                  .type = node.type,
                  .op = node.op,
                  .var = node.var,
                  .microKernel = node.microKernel};
    for (const Expr& arg : node.args) copy.args.push_back((*this)(arg));
    return share(std::move(copy));
  }

  const Bindings& bindings_;
  const LoadRewrite& rewriteLoad_;
  std::function<bool(const Bound&)> holds_;
  std::unordered_map<const ExprNode*, Expr> done_;
};

class Printer {
 public:
  Printer(const Expr& root, const std::function<std::string(int)>& tensorName, ModelScalars scalars)
      : tensorName_(tensorName), scalars_(scalars) {
    forEachNode(root, [&](const ExprNode& node) {
      for (const Expr& arg : node.args) ++uses_[arg.get()];
    });
  }

  std::string operator()(const Expr& expr) {
    if (expr->args.empty() || uses_[expr.get()] < 2) return spell(*expr);
    const auto [entry, first] = names_.try_emplace(expr.get(), count(names_));
    const int name = entry->second;
    return first ? fmt::format("(t{} = {})", name, spell(*expr)) : fmt::format("t{}", name);
  }

 private:
  std::string spell(const ExprNode& node) {
    std::vector<std::string> parts;
    for (const Expr& arg : node.args) parts.push_back((*this)(arg));
    for (const Index& index : node.indices) parts.push_back(print(index));
    switch (node.kind) {
      case ExprKind::Literal:
        if (node.isFromModel && scalars_ == ModelScalars::Hidden) return "scalar";
        if (node.type == DType::Float32) return fmt::format("{}f", static_cast<float>(node.real));
        return isFloat(node.type) ? fmt::format("{}", node.real) : std::to_string(node.integer);
      case ExprKind::Load:
        return fmt::format("{}[{}]", tensorName_(node.tensor), join(parts, ", "));
      case ExprKind::Guard:
        return fmt::format("({} if {} else {})", parts[0], print(node.bounds), parts[1]);
      case ExprKind::Lookup:
        return fmt::format("({} with {} = clamp({}, {}))", parts[1], printVar(node.var.id),
                           parts[0], node.var.extent);
      case ExprKind::Position:
        return fmt::format("int64({})", parts[0]);
      case ExprKind::Pack:
        return fmt::format("pack({} for {} < {})", parts[0], printVar(node.var.id),
                           node.var.extent);
      default:
        if (node.microKernel != nullptr)
          return fmt::format("{}({})", node.microKernel->name, join(parts, ", "));
        return fmt::format("{}({})",
                           node.op == ScalarOp::Cast ? info(node.type).name : nameOf(node.op),
                           join(parts, ", "));
    }
  }

  const std::function<std::string(int)>& tensorName_;
  ModelScalars scalars_;
  std::unordered_map<const ExprNode*, int> uses_;
  std::unordered_map<const ExprNode*, int> names_;
};

void walk(const Expr& expr, const std::function<void(const ExprNode&)>& visit,
          std::unordered_set<const ExprNode*>& seen) {
  if (expr.use_count() > 1 && !seen.insert(expr.get()).second) return;
  for (const Expr& arg : expr->args) walk(arg, visit, seen);
  visit(*expr);
}

}  // namespace

Expr literal(DType type, double value) {
  if (isFloat(type)) return share({.type = type, .real = roundTo(type, value)});
  return integerLiteral(type, wrapTo(type, static_cast<int64_t>(value)));
}

Expr floatLiteral(double value) { return literal(DType::Float32, value); }

Expr integerLiteral(DType type, int64_t value) { return share({.type = type, .integer = value}); }

Expr zeroOf(DType type) { return share({.type = type}); }

Expr load(DType type, int tensor, Indices indices) {
  return share(
      {.kind = ExprKind::Load, .type = type, .tensor = tensor, .indices = std::move(indices)});
}

Expr call(ScalarOp op, std::vector<Expr> args) {
  const DType type = resultType(op, args.back()->type);
  return share({.kind = ExprKind::Apply, .type = type, .op = op, .args = std::move(args)});
}

Expr dotBy(const MicroKernel& kernel, Expr data, Expr weights) {
  ExprNode node = *call(kernel.dot, {std::move(data), std::move(weights)});
  if (!kernel.isLaneWise()) node.microKernel = &kernel;
  return share(std::move(node));
}

Expr cast(DType type, Expr value) {
  if (value->type == type) return value;
  return share(
      {.kind = ExprKind::Apply, .type = type, .op = ScalarOp::Cast, .args = {std::move(value)}});
}

Expr bitcast(DType type, Expr value) {
  return share(
      {.kind = ExprKind::Apply, .type = type, .op = ScalarOp::Bitcast, .args = {std::move(value)}});
}

Expr pack(DType word, Var var, Expr part) {
  invariant(info(word).bytes == var.extent * info(part->type).bytes,
            "the parts do not fill a word");
  return share({.kind = ExprKind::Pack, .type = word, .var = var, .args = {std::move(part)}});
}

Expr valueOfIndex(Index index) {
  return share({.kind = ExprKind::Position, .type = DType::Int64, .indices = {std::move(index)}});
}

Expr guard(const Bounds& bounds, Expr inside, Expr outside) {
  Bounds all = bounds;
  if (inside->kind == ExprKind::Guard && sameLiteral(inside->args[1], outside)) {
    all.insert(all.end(), inside->bounds.begin(), inside->bounds.end());
    inside = Expr(inside->args[0]);
  }
  auto open = simplify(all);
  if (!open || sameLiteral(inside, outside)) return outside;
  if (open->empty()) return inside;
  const DType type = inside->type;
  return share({.kind = ExprKind::Guard,
                .type = type,
                .bounds = std::move(*open),
                .args = {std::move(inside), std::move(outside)}});
}

Expr lookup(Var var, Expr position, Expr body) {
  const DType type = body->type;
  return share({.kind = ExprKind::Lookup,
                .type = type,
                .var = var,
                .args = {std::move(position), std::move(body)}});
}

Expr identityOf(ScalarOp reducer, DType type) {
  if (reducer == ScalarOp::Add) return zeroOf(type);
  if (reducer == ScalarOp::Mul) return literal(type, 1);
  const bool lowest = reducer == ScalarOp::Max;
  if (isFloat(type)) return literal(type, lowest ? -HUGE_VAL : HUGE_VAL);
  return integerLiteral(type, lowest ? lowestInteger(type) : highestInteger(type));
}

bool sameLiteral(const Expr& a, const Expr& b) {
  return a->kind == ExprKind::Literal && b->kind == ExprKind::Literal && a->type == b->type &&
         a->real == b->real && std::signbit(a->real) == std::signbit(b->real) &&
         a->integer == b->integer;
}

void forEachNode(const Expr& root, const std::function<void(const ExprNode&)>& visit) {
  std::unordered_set<const ExprNode*> seen;
  for (const Expr& arg : root->args) walk(arg, visit, seen);
  visit(*root);
}

std::vector<const ExprNode*> loadsOf(const Expr& root) {
  std::vector<const ExprNode*> loads;
  forEachNode(root, [&](const ExprNode& node) {
    if (node.kind == ExprKind::Load) loads.push_back(&node);
  });
  return loads;
}

std::vector<const ExprNode*> conditionalLoadsOf(const Expr& root) {
  std::vector<const ExprNode*> loads;
  forEachNode(root, [&](const ExprNode& node) {
    if (node.kind == ExprKind::Apply) return;
    for (const Expr& arg : node.args) std::ranges::copy(loadsOf(arg), std::back_inserter(loads));
  });
  return loads;
}

bool usesVar(const Expr& root, int var) {
  bool used = false;
  forEachNode(root, [&](const ExprNode& node) {
    for (const Index& index : node.indices) used = used || index.uses(var);
    for (const Bound& bound : node.bounds) used = used || bound.index.uses(var);
  });
  return used;
}

bool usesExtent(const Expr& root) {
  bool used = false;
  forEachNode(root, [&](const ExprNode& node) {
    used = used || std::ranges::any_of(node.indices, &Index::usesExtent) ||
           std::ranges::any_of(node.bounds, &Index::usesExtent, &Bound::index);
  });
  return used;
}

bool uses(const Expr& root, ExprKind kind) {
  bool isUsed = false;
  forEachNode(root, [&](const ExprNode& node) { isUsed = isUsed || node.kind == kind; });
  return isUsed;
}

bool uses(const Expr& root, ScalarOp op) {
  bool used = false;
  forEachNode(root, [&](const ExprNode& node) {
    used = used || (node.kind == ExprKind::Apply && node.op == op);
  });
  return used;
}

Expr rewrite(const Expr& root, const Bindings& bindings, const LoadRewrite& rewriteLoad) {
  return Rewriter(bindings, rewriteLoad)(root);
}

Expr assuming(const Expr& root, const std::function<bool(const Bound&)>& holds) {
  return Rewriter({}, {}, holds)(root);
}

std::string print(const Expr& root, const std::function<std::string(int)>& tensorName,
                  ModelScalars scalars) {
  return Printer(root, tensorName, scalars)(root);
}

}  // namespace hone
