#include "compiler/codegen/llvm/mapped_term.h"

namespace hone {

std::optional<MappedTerm> mappedTermOf(const Stmt& stmt, const Target& target) {
  if (stmt.kind != Stmt::Kind::For || stmt.loop != LoopKind::Vector || stmt.limit)
    return std::nullopt;
  const Stmt& store = stmt.body.at(0);
  const MicroKernel* kernel = store.value->microKernel;
  if (kernel == nullptr || store.combine != ScalarOp::Add || !target.has(kernel->feature))
    return std::nullopt;
  const int lane = stmt.var.id;
  const ExprNode& data = *store.value->args[0];
  const ExprNode& weights = *store.value->args[1];
  const Index sums = store.offset.substitute({{lane, 0}});
  if (data.kind != ExprKind::Load || data.indices[0].stride(lane) != 0 ||
      weights.kind != ExprKind::Load || weights.indices[0].stride(lane) != 1 ||
      store.offset.stride(lane) != 1 || !sums.isConstant())
    return std::nullopt;
  return MappedTerm{kernel,
                    stmt.var.extent,
                    {store.buffer, sums},
                    {data.tensor, data.indices[0]},
                    {weights.tensor, weights.indices[0].substitute({{lane, 0}})}};
}

}  // namespace hone
