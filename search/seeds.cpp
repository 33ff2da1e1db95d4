#include "search/seeds.h"

namespace hone {

std::vector<ProductStage> productsOf(const Program& program) {
  std::vector<ProductStage> products;
  for (const int id : program.ancestors(program.output())) {
    const Stage& stage = program[id];
    if (!stage.reduces() || stage.rank() == 0 || stage.type.elements() == 0 ||
        !(stage.name.starts_with("conv") || stage.name.starts_with("matmul")))
      continue;
    const int64_t columns = stage.type.shape.back();
    products.push_back(
        {stage.name, stage.type.elements() / columns, columns, elementCount(stage.reduction)});
  }
  return products;
}

std::vector<Decision> decisionsForTile(const ProductStage& stage, const Target& target,
                                       int64_t rows, int64_t columns, int64_t depth) {
  // Another tuner's tile may spill. Of a tile that does, keep the rows and cut the columns.
  constexpr int kAccumulatorPercent = 75;
  const int64_t accumulators = target.registers * kAccumulatorPercent / 100;
  const int64_t vectorsThatFit = std::max<int64_t>(accumulators / std::max<int64_t>(rows, 1), 1);
  const int64_t vectors =
      std::min(ceilDiv(std::max<int64_t>(columns, 1), target.lanes), vectorsThatFit);
  const std::string& name = stage.name;
  return {{"winograd", 1},
          {name + ".winograd", 1},
          {name + ".vectors", vectors},
          {name + ".rows", rows},
          {name + ".unroll", depth}};
}

}  // namespace hone
