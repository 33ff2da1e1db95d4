#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "compiler/loops/index.h"

namespace hone {

/// Integers wrap, and dividing one by zero gives zero. A float cast to an integer saturates, with
/// NaN as zero. Min and Max keep a NaN in their first operand and ignore one in their second.
/// Float sums may be reordered and fused with products; Exp may flush results below 2e-38.
enum class ScalarOp : uint8_t {
  Add,
  Sub,
  Mul,
  Div,
  Min,
  Max,
  Equal,
  Less,
  LessEqual,
  Sqrt,
  Exp,
  Erf,
  Tanh,
  Select,
  Cast,
};

std::string_view nameOf(ScalarOp op);

/// Whether `op` costs many cycles, so that its result is worth keeping.
bool isCostly(ScalarOp op);

struct ExprNode;

/// An immutable scalar expression. Subexpressions may be shared; every walk visits them once.
using Expr = std::shared_ptr<const ExprNode>;

struct ExprNode {
  enum class Kind : uint8_t {
    Literal,  ///< `real` or `integer`.
    Load,     ///< `tensor[indices]`.
    Apply,    ///< `op(args)`.
    Guard,    ///< `args[0]` where `bounds` hold, else `args[1]`; only that one is evaluated.
    Lookup,   ///< `args[1]`, with `var` bound to the int64 `args[0]` clamped to its range.
  };

  Kind kind = Kind::Literal;
  DType type = DType::Float32;
  ScalarOp op = ScalarOp::Add;
  int tensor = -1;
  double real = 0;
  int64_t integer = 0;
  Var var;
  Indices indices;
  Bounds bounds;
  std::vector<Expr> args;
};

using ExprKind = ExprNode::Kind;

Expr floatLiteral(double value);
Expr integerLiteral(DType type, int64_t value);
Expr zeroOf(DType type);
Expr load(DType type, int tensor, Indices indices);
Expr call(ScalarOp op, std::vector<Expr> args);
Expr cast(DType type, Expr value);
Expr guard(const Bounds& bounds, Expr inside, Expr outside);
Expr lookup(Var var, Expr position, Expr body);

inline Expr operator+(const Expr& a, const Expr& b) { return call(ScalarOp::Add, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return call(ScalarOp::Sub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return call(ScalarOp::Mul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return call(ScalarOp::Div, {a, b}); }

/// The value that leaves a reduction by Add, Min or Max unchanged.
Expr identityOf(ScalarOp reducer, DType type);
bool sameLiteral(const Expr& a, const Expr& b);

void forEachNode(const Expr& root, const std::function<void(const ExprNode&)>& visit);
std::vector<const ExprNode*> loadsOf(const Expr& root);
bool usesVar(const Expr& root, int var);

/// Returns what replaces a load, given its already substituted indices; null keeps the load.
using LoadRewrite = std::function<Expr(const ExprNode& load, const Indices& indices)>;

/// Substitutes `bindings`, rewrites the loads, and drops the guards that become decided.
Expr rewrite(const Expr& root, const Bindings& bindings, const LoadRewrite& rewriteLoad = {});

/// Shared subexpressions are printed once, as `(tN = ...)`, and then named.
std::string print(const Expr& root, const std::function<std::string(int)>& tensorName);

}  // namespace hone
