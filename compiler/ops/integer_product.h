#pragma once

#include "compiler/ops/value.h"

namespace hone {

/// Bytes that stand for `integers - zero`. Without a zero point they stand for themselves.
struct Offset {
  Value integers;
  Value zero;

  /// The differences, as int8 where they are known to fit, and otherwise as int16.
  Value centred() const;
};

/// The exact int32 "conv" or "matmul" of two such operands, plus `bias` if there is one. The data's
/// zero point is taken out of the sum, so that the kernel multiplies the bytes as they are.
Value integerProduct(std::string_view op, const Attrs& attrs, const Offset& data,
                     const Offset& weights, const Value& bias = {});

}  // namespace hone
