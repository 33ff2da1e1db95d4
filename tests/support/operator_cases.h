#pragma once

#include "tests/support/graphs.h"

namespace hone::test {

/// A function around core operator `op`, with extents that `seed` draws from primes, ones and a
/// few multiples of the vector width. Fails for an operator without a case.
Graph operatorCase(std::string_view op, uint64_t seed);

}  // namespace hone::test
