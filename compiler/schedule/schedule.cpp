#include "compiler/schedule/schedule.h"

#include <cstring>

namespace hone {

Shape Layout::physicalShape(Shape shape) const {
  if (block > 0) {
    const int64_t blocks = ceilDiv(std::exchange(shape.back(), block), block);
    shape.insert(shape.begin() + position, blocks);
  }
  if (padding > 0) shape.back() += padding;
  return shape;
}

Index Layout::offsetOf(Indices indices, const Shape& shape) const {
  if (block > 0) {
    const Index last = indices.back();
    indices.back() = last % block;
    indices.insert(indices.begin() + position, last / block);
  }
  return flatten(indices, physicalShape(shape));
}

Tensor Layout::applyTo(const Tensor& rowMajor) const {
  if (*this == Layout()) return rowMajor;
  const TensorType& type = rowMajor.type();
  Tensor result({type.dtype, {elementCount(physicalShape(type.shape))}});
  if (type.elements() == 0) return result;

  const int64_t width = type.shape.back();
  const int64_t run = block > 0 ? block : width;
  const int64_t runs = ceilDiv(width, run);
  const int64_t rowsPerBlock = elementCount({type.shape.begin() + position, type.shape.end() - 1});
  const int64_t bytes = info(type.dtype).bytes;
  for (int64_t row = 0; row < type.elements() / width; ++row) {
    for (int64_t piece = 0; piece < runs; ++piece) {
      const int64_t slot = (row / rowsPerBlock * runs + piece) * rowsPerBlock + row % rowsPerBlock;
      std::memcpy(result.data<char>() + slot * (run + padding) * bytes,
                  rowMajor.data<char>() + (row * width + piece * run) * bytes,
                  std::min(run, width - piece * run) * bytes);
    }
  }
  return result;
}

int Plan::positionOf(int axis, int64_t step) const {
  for (int position = 0; position < count(loops); ++position) {
    if (loops[position].axis == axis && loops[position].step == step) return position;
  }
  return -1;
}

Plan plainPlan(const Stage& stage) {
  Plan plan;
  for (int axis = 0; axis < stage.axisCount(); ++axis) plan.loops.push_back({axis});
  return plan;
}

Schedule::Schedule(Program source) : program(std::move(source)) {
  program.setOutput(program.output());
  planNewStages();
}

void Schedule::planNewStages() {
  while (count(plans) < program.size()) plans.push_back(plainPlan(program[count(plans)]));
}

}  // namespace hone
