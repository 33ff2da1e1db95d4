// Products of float32 operands that round those to a narrow format, and give float32 again.
#pragma once

#include "compiler/ops/narrow_factor.h"
#include "compiler/ops/op.h"

namespace hone {

/// Fails unless the `narrow` and `winograd` attributes, if any, suit a sum of `depth` terms.
void checkNarrowProduct(const OpTypes& op, const Dims& result, int64_t depth);

/// Whether the rows of a product can be numbered without a run's extents.
bool hasPlainRows(const Dims& data, const Dims& result);

/// Whether a "conv" of these attributes and weights is dense with stride 1, and either 3x3 or a
/// short window along a single axis.
bool hasWinogradForm(const Attrs& attrs, const Shape& weights);

/// Whether a narrow "conv" rounds each pixel once, in the same way for all windows.
bool sharesRoundedImage(const Attrs& attrs, const Shape& weights);

int defineNarrowMatmul(const OpCall& op);
/// Of the matrix that is the first operand, and these.
int defineNarrowMatmul(const OpCall& op, const Factor& weights);
int defineNarrowConv(const OpCall& op);

}  // namespace hone
