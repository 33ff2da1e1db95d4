#pragma once

#include "compiler/support/tensor.h"

namespace hone {

/// The relative L2 distance. It is infinite unless the two have the same infinities and NaNs.
double relativeError(const Tensor& got, const Tensor& want);

}  // namespace hone
