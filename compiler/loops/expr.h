#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "compiler/loops/index.h"
#include "compiler/loops/scalar_op.h"

namespace hone {

struct ExprNode;
struct MicroKernel;

/// An immutable scalar expression. Subexpressions may be shared; every walk visits them once.
using Expr = std::shared_ptr<const ExprNode>;

struct ExprNode {
  enum class Kind : uint8_t {
    Literal,   ///< `real` or `integer`.
    Load,      ///< `tensor[indices]`.
    Apply,     ///< `op(args)`.
    Guard,     ///< `args[0]` where `bounds` hold, else `args[1]`; only that one is evaluated.
    Lookup,    ///< `args[1]`, with `var` bound to the int64 `args[0]` clamped to its range.
    Pack,      ///< One word of the integers `args[0]` for each `var`, the first in its low bits.
    Position,  ///< `indices[0]`, as an int64.
  };

  Kind kind = Kind::Literal;
  DType type = DType::Float32;
  ScalarOp op = ScalarOp::Add;
  bool isFromModel = false;  ///< A literal that retraining may change, such as a scale.
  int tensor = -1;
  double real = 0;
  int64_t integer = 0;
  Var var;
  Indices indices;
  Bounds bounds;
  std::vector<Expr> args;
  /// Of a dot product whose tiles are mapped to one. That changes nothing of its meaning.
  const MicroKernel* microKernel = nullptr;
};

using ExprKind = ExprNode::Kind;

/// `value` is rounded to a float type, and wrapped to an integer one.
Expr literal(DType type, double value);
Expr floatLiteral(double value);
Expr integerLiteral(DType type, int64_t value);
Expr zeroOf(DType type);
Expr load(DType type, int tensor, Indices indices);
Expr call(ScalarOp op, std::vector<Expr> args);
Expr dotBy(const MicroKernel& kernel, Expr data, Expr weights);
Expr cast(DType type, Expr value);
Expr bitcast(DType type, Expr value);
Expr guard(const Bounds& bounds, Expr inside, Expr outside);
Expr lookup(Var var, Expr position, Expr body);
Expr pack(DType word, Var var, Expr part);
Expr valueOfIndex(Index index);

inline Expr operator+(const Expr& a, const Expr& b) { return call(ScalarOp::Add, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return call(ScalarOp::Sub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return call(ScalarOp::Mul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return call(ScalarOp::Div, {a, b}); }

/// The value that leaves a reduction by Add, Mul, Min or Max unchanged.
Expr identityOf(ScalarOp reducer, DType type);
bool sameLiteral(const Expr& a, const Expr& b);

void forEachNode(const Expr& root, const std::function<void(const ExprNode&)>& visit);
std::vector<const ExprNode*> loadsOf(const Expr& root);
/// The loads under a Guard, a Lookup or a Pack, which mean nothing outside it.
std::vector<const ExprNode*> conditionalLoadsOf(const Expr& root);
bool usesVar(const Expr& root, int var);
bool usesExtent(const Expr& root);
bool uses(const Expr& root, ScalarOp op);
bool uses(const Expr& root, ExprKind kind);

/// Whether it rounds a float to a narrow operand of a product.
inline bool narrows(const Expr& root) {
  return uses(root, ScalarOp::Nearest) || uses(root, ScalarOp::ToBfloat) ||
         uses(root, ScalarOp::ToHalf);
}

/// Returns what replaces a load, given its already substituted indices; null keeps the load.
using LoadRewrite = std::function<Expr(const ExprNode& load, const Indices& indices)>;

/// Substitutes `bindings`, rewrites the loads, and drops the guards that become decided.
Expr rewrite(const Expr& root, const Bindings& bindings, const LoadRewrite& rewriteLoad = {});

/// Drops from the guards each bound that is known to hold.
Expr assuming(const Expr& root, const std::function<bool(const Bound&)>& holds);

enum class ModelScalars : uint8_t { Shown, Hidden };

/// Shared subexpressions are printed once, as `(tN = ...)`, and then named.
std::string print(const Expr& root, const std::function<std::string(int)>& tensorName,
                  ModelScalars scalars = ModelScalars::Shown);

}  // namespace hone
