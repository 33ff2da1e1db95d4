// Turns a graph of operators into one of calls.
#pragma once

#include "compiler/graph/graph.h"

namespace hone {

/// What becomes of an operator's result.
enum class Kept : uint8_t {
  None,      ///< It is computed inside each function that reads it.
  InPieces,  ///< It ends one part of a chain.
  Whole,     ///< It is the result of a call.
};

/// Each operator that is kept whole becomes a call, in the same order. So must every output be.
Graph makeCalls(const Graph& source, const std::vector<Kept>& kept, bool linkParams);

}  // namespace hone
