#pragma once

#include "compiler/graph/graph.h"
#include "compiler/passes/pass_context.h"

namespace hone {

/// Named after TVM's, where it has one that does the like.
struct Pass {
  static constexpr int kAlways = -1;

  std::string_view name;
  int level = 0;  ///< The least optimization level at which it runs.
  void (*run)(IrModule&, const PassContext&) = nullptr;
};

std::span<const Pass> passes();

/// Runs the passes. Tuning and compiling both get their functions from here.
IrModule prepare(IrModule module, const PassContext& context);
Graph prepare(Graph graph, const PassContext& context);

/// Follows the choices of `context`, on what prepare() gave under the same without them. Only here
/// does --last-logits apply, so that errors are measured at every position.
IrModule applyChoices(IrModule prepared, const PassContext& context);

/// Removes the checks of indices, unless the context asks for them.
Graph removeIndexChecks(const Graph& graph, const PassContext& context);

/// Turns convolutions and matrix products of dequantized bytes into integer ones, and keeps bytes
/// that are only moved between a dequantize and its inverse as they are.
Graph useIntegerKernels(const Graph& graph, const PassContext& context);

/// Lets products and gathers read float16 or quantized weights as they are, and not as float32.
Graph keepWeightsNarrow(const Graph& graph, const PassContext& context);

/// Where a product's weights are the transpose of a gather's table, has both read the same bytes.
Graph tieWeights(const Graph& graph, const PassContext& context);

/// Makes the query heads that share a key head the rows of one product.
Graph groupHeads(const Graph& graph, const PassContext& context);

/// Replaces operators of constants by their values. A broadcast stays, since it is free to read.
Graph foldConstants(const Graph& graph, const PassContext& context);

/// Merges views, and puts gathers, paddings and products in the forms that later passes expect.
Graph simplifyGraph(const Graph& graph, const PassContext& context);

/// Replaces a softmax, a layer norm or a GELU that is spelled out in small operators.
Graph recognizeOperators(const Graph& graph, const PassContext& context);

/// Turns batch norms into a scale and a shift, and moves both into a convolution or dense layer.
Graph foldBatchNorm(const Graph& graph, const PassContext& context);

/// Moves transposes and reshapes towards the outputs, where opposite ones cancel. This keeps
/// activations channels-last between convolutions, and puts epilogues next to their heavy operator.
Graph propagateLayout(const Graph& graph, const PassContext& context);

/// Groups operators into functions, so that only inputs, constants and calls remain. If it is not
/// enabled, each operator is a function of its own.
Graph fuseOps(const Graph& graph, const PassContext& context);

/// Gives each call the arithmetic that the plan or the precision of the context asks for.
void chooseArithmetic(IrModule& fused, const PassContext& context);

}  // namespace hone
