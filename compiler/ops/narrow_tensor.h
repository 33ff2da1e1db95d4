// Activations that stay narrow from one kernel to the next. "narrow" rounds a tensor just as a
// narrow product rounds its data, and such a product takes the operand of a "widen" as it is.
#pragma once

#include "compiler/ops/narrow_factor.h"
#include "compiler/ops/op.h"

namespace hone {

/// The attributes of the "narrow" that rounds data for `product`, and of the "widen" after it.
Attrs narrowingFor(const Node& product);
Attrs wideningFor(const Node& product, int64_t columns);

/// The stages that a "widen" reads, if `stage` is one.
std::optional<NarrowStages> narrowBehind(const Program& program, int stage);

/// How a narrow tensor lies in memory. A row of integers is followed by the bytes of its float32
/// scale, which repeat up to the end of a cache line. Bfloat16 has no scales.
struct NarrowRows {
  NarrowFormat format = NarrowFormat::Int8;
  int64_t columns = 0;

  DType dtype() const;
  int64_t length() const;

  TensorType widened(const TensorType& narrow) const;
  Tensor narrowed(const Tensor& floats) const;

  /// The float that an element stands for, which is 0 after the columns.
  double valueAt(const Tensor& tensor, int64_t element) const;
  /// How far that lies from the next one.
  double stepAt(const Tensor& tensor, int64_t element) const;
};

/// Nothing unless `stage` is the result of a "narrow" or the operand of a "widen".
std::optional<NarrowRows> narrowRowsOf(const Program& program, int stage);

}  // namespace hone
