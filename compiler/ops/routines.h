// Operators that are algorithms, and no loop nests. They have no schedule, and so are no tasks.
#pragma once

#include "compiler/ops/op.h"

namespace hone {

struct RoutineDef {
  std::string_view name;  ///< Its C function is `hone_` and this.
  int arity = 1;
  TensorType (*infer)(const OpTypes&) = nullptr;
  Dims (*sizes)(const OpTypes&) = nullptr;  ///< The numbers that the C function takes.
  int64_t (*scratchBytes)(const Shape& largestSizes) = nullptr;
  void (*run)(void* const* args, const int64_t* sizes, char* scratch) = nullptr;
  std::span<const AttributeDef> attributes;
};

const RoutineDef& findRoutine(std::string_view name);

/// Fails with why the operands or attributes do not suit it.
NodeId addRoutine(Graph& graph, std::string_view name, std::vector<NodeId> inputs,
                  Attrs attrs = {});

Dims sizesOfRoutine(const Graph& graph, const Node& node);
Tensor evaluateRoutine(const Node& node, const std::vector<Tensor>& operands);

/// The narrowest type that routines take, and that holds every value of `dtype`.
DType routineTypeFor(DType dtype);

}  // namespace hone
