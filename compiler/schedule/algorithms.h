// Which stages the steps that change an algorithm apply to.
#pragma once

#include <optional>

#include "compiler/ops/softmax.h"
#include "compiler/ops/winograd.h"

namespace hone {

/// F(6x6, 3x3) stays below this, and its results well inside the tolerance of tuning's check.
constexpr double kMostErrorGrowth = 50;

constexpr int kMostStrassenLevels = 2;

/// Whether it is a float32 sum of products, with at least one term.
bool isFloatProduct(const Stage& stage);

/// Stage `id` as a float32 convolution with constant weights, of which no axis is transformed yet.
std::optional<WinogradConv> convolutionOf(const Program& program, int id);

/// Whether it has one group, stride 1 and no dilation.
bool isDense3x3(const WinogradConv& conv);

/// Whether it is F(2x2, 3x3) or F(4x4, 3x3), whose transforms are the cheapest.
bool isSquare(const WinogradConv& conv);

double errorGrowthOf(const WinogradConv& conv);

/// Whether one factor varies with the rows and the other with the columns, which are the last axis.
/// All other spatial axes count as rows.
bool isMatrixProduct(const Stage& stage);

/// The softmax of a chain whose rows are the first factor of float32 product `id`.
std::optional<SoftmaxStages> softmaxInProduct(const Program& program, int id);

/// How a reduction axis of a pool walks the only tensor that it reads.
struct WindowAxis {
  const ExprNode* read = nullptr;  ///< It points into the stage.
  int position = 0;                ///< Among the read's indices.
  int64_t dilation = 1;
};

/// Nothing unless the window slides: a result's axis must move it along the same index.
std::optional<WindowAxis> windowAxisOf(const Stage& stage, int axis);

/// Whether a term may be taken twice.
bool allowsOverlap(ScalarOp reducer);

}  // namespace hone
