#pragma once

#include "search/space.h"

namespace hone {

/// A convolution or matrix product in a program, with the sizes by which other tuners know it.
struct ProductStage {
  std::string name;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
};

std::vector<ProductStage> productsOf(const Program& program);

/// The decisions that come nearest to a direct algorithm with this register tile, and with `depth`
/// terms unrolled. The rules choose the rest.
std::vector<Decision> decisionsForTile(const ProductStage& stage, const Target& target,
                                       int64_t rows, int64_t columns, int64_t depth);

}  // namespace hone
