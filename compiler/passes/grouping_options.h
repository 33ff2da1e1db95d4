// The ways in which the calls of a fused graph could be grouped, ordered or laid out otherwise.
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/passes/pass_context.h"

namespace hone {

/// The option of every site that leaves the graph as FuseOps made it.
constexpr std::string_view kAsFused = "fused";

constexpr std::string_view kGroupingSitePrefix = "group";

/// One option at one place. Places that are alike share a site, and so one choice.
struct Regrouping {
  enum class Kind : uint8_t {
    Join,           ///< A call takes in the transpose that alone reads it.
    Chain,          ///< Two calls become the parts of one, which can then go tile by tile.
    Unchain,        ///< The parts of a chain become calls.
    SplitEpilogue,  ///< What follows the heavy operator becomes a call.
    Block,          ///< The first call's result is stored in blocks of `size` columns.
    Merge,          ///< The first `size` calls are products of one input, and become one.
    Slice,          ///< A run of calls takes the batch `size` items at a time.
    Encode,         ///< A call's weights get the one of its encodings that has the number `size`.
    Narrow,         ///< The first call rounds its result for the products of the others.
    NarrowCopy,     ///< A new call does that, since the result is needed in float32 too.
  };

  Kind kind = Kind::Join;
  std::vector<NodeId> calls;  ///< All that it changes, in order.
  int64_t size = 0;
  std::string site;
  std::string option;
};

/// Two that change the same call exclude each other. No two places of one site do.
std::vector<Regrouping> regroupingsOf(const Graph& fused);

/// What a model gets without a measured grouping: a batch whose activations would leave the caches
/// goes item by item.
SiteChoices preferredGrouping(const Graph& fused);

}  // namespace hone
