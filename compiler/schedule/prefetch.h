#pragma once

#include "compiler/schedule/allocation.h"

namespace hone {

/// Prefetches for one iteration, over `ranges`, of a reduction whose tile accumulates over `pass`.
///
/// The tiles of `rows` results read one panel of `operand` in turn. Each fetches its share of the
/// next panel, so that memory works evenly while they compute, instead of stalling the first. Where
/// the rows vary, `program` receives the extent that sets the pace.
Block prefetchNextPanel(Program& program, const Stage& stage, int operand, const Allocation& from,
                        const Region& pass, const Region& ranges, int64_t rows);

/// Prefetches of what `stage` will read of its input `operand` when it has gone `rows` further
/// along that input's first axis than `ranges` are, as attention walks a cache.
Block prefetchLaterRows(Program& program, const Stage& stage, int operand, const Allocation& from,
                        const Region& ranges, int64_t rows);

/// Prefetches of the cache lines that hold `indices` while a stage's axes run over `ranges`.
/// None if they are too many, or the read is indirect.
Block prefetchTile(const Allocation& from, DType dtype, const Indices& indices,
                   const Region& ranges);

}  // namespace hone
