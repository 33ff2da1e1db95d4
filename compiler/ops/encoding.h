// The *encoding* of weights is the form in which a package stores them. A kernel that has them to
// itself takes it from its schedule. The buckets of a function read one copy, so they take it from
// the function, whose key then covers it.
#pragma once

#include <optional>

#include "compiler/graph/graph.h"

namespace hone {

struct Encoding {
  int64_t winogradTile = 0;  ///< 1 is the direct algorithm, and 0 leaves it to the estimate.
  bool isStrassen = false;
  bool isWidened = false;  ///< Bytes are stored as int16, which some CPUs multiply faster.
};

/// Nothing if each schedule of the function may choose its own.
std::optional<Encoding> encodingOf(const Graph& function);

/// What another encoding adds to a product.
struct EncodingOption {
  std::string name;
  std::string attribute;
  int64_t value = 1;
};

/// For a function with ranges and one product.
std::vector<EncodingOption> encodingOptionsOf(const Graph& function);

}  // namespace hone
