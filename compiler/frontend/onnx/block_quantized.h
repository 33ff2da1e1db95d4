#pragma once

#include "compiler/ops/value.h"

namespace hone {

/// The numbers that the bytes along the last axis hold, the lowest bits first.
Value unpackedBits(const Value& bytes, int64_t bits);

}  // namespace hone
