#pragma once

#include "search/rules/draft.h"

namespace hone {

/// These run before and after all others. If the output only copies a stage into blocks of columns,
/// that stage takes its place.
void lookThroughBlocks(Draft& draft);
void writeBlocks(Draft& draft);

/// Which axis of a reduction's results its vectors run along.
void chooseVectorAxis(Draft& draft);

/// Direct, Winograd's or Strassen's, for a product that suits several.
void chooseAlgorithm(Draft& draft);

/// Where attention normalizes, and in how many blocks it takes a row of scores.
void chooseSoftmaxBlocks(Draft& draft);

/// Whether a pool takes its window at once, axis by axis, or each axis in several passes.
void chooseWindowPasses(Draft& draft);

/// Which dot-product instruction a sum of products of narrow factors uses.
void chooseDotProducts(Draft& draft);

/// Inlines elementwise stages, unless that would repeat costly work. Padding is a decision.
void inlineCheapStages(Draft& draft);

/// Whether the threads divide the terms of a reduction, rather than its results.
void shareReductions(Draft& draft);

/// Puts a copy after an output that is a reduction, so that every output has spatial loops only.
void cacheReducedOutput(Draft& draft);

/// Vectorizes a reduction along its own axis, where its results are too few or lie badly for it.
void factorReductions(Draft& draft);

/// Blocks the transforms and the product so that a block's intermediates stay in cache.
void tileBilinear(Draft& draft);

/// Blocks of rows for the shares of a softmax, inside which its other stages then run.
void tileSoftmaxShares(Draft& draft);

/// Cache blocks, register tiles and packing for a reduction whose epilogue is the output.
void tileReduction(Draft& draft);

/// Blocks, threads and vectors for any other output.
void tileOutput(Draft& draft);

/// No rule itself: gives a stage plain vector loops, and computes it at `site`.
void arrangeAt(Draft& draft, int id, Site site);

/// A compute location and loops for every remaining stage.
void placeProducers(Draft& draft);

/// Pads the rows of scratch to whole cache lines, so that no vector straddles two.
void alignRows(Draft& draft);

/// Masks the last vector along an axis that varies, where the CPU's masks are free.
void maskTails(Draft& draft);

}  // namespace hone
