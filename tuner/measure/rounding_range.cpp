#include "tuner/measure/rounding_range.h"

#include <cmath>

#include "compiler/loops/interpreter.h"

namespace hone {
namespace {

/// This covers Winograd's transforms and the vectorized functions, which err by up to 16 roundings.
constexpr double kRoundings = 32;

/// A value that lies near a step falls over it in one run of a pair, unless its moves cancel there.
constexpr int kPairsOfRuns = 3;

/// For each stage, whether it has floats in it or before it. The others are equal in every run.
std::vector<bool> stagesThatRound(const Program& program) {
  std::vector<bool> rounds(program.size());
  for (const int id : program.ancestors(program.output())) {
    if (!program[id].isComputed()) continue;
    forEachNode(program[id].body, [&](const ExprNode& node) {
      if (isFloat(node.type) || (node.kind == ExprKind::Load && rounds[node.tensor]))
        rounds[id] = true;
    });
  }
  return rounds;
}

}  // namespace

RoundingRange::RoundingRange(const Program& program, const std::vector<Tensor>& operands,
                             const std::optional<NarrowRows>& narrowRows) {
  const int output = program.output();
  const int64_t elements = program[output].type.elements();
  holdsFloats_ = narrowRows || isFloat(program[output].type.dtype);
  lowest_.assign(elements, HUGE_VAL);
  highest_.assign(elements, -HUGE_VAL);
  mayBeNan_.assign(elements, false);
  const std::vector<bool> rounds = stagesThatRound(program);
  if (!rounds[output]) return;
  std::vector<Tensor> values = bindOperands(program, operands);
  for (uint64_t pair = 0; pair < kPairsOfRuns; ++pair) {
    for (const double roundings : {-kRoundings, kRoundings}) {
      for (int id = 0; id < program.size(); ++id) {
        if (rounds[id]) values[id] = {};
      }
      evaluateStage(program, output, values, {pair, roundings});
      for (int64_t i = 0; i < elements; ++i) {
        const double value =
            narrowRows ? narrowRows->valueAt(values[output], i) : values[output].real(i);
        lowest_[i] = std::fmin(lowest_[i], value);
        highest_[i] = std::fmax(highest_[i], value);
        if (std::isnan(value)) mayBeNan_[i] = true;
      }
    }
  }
  for (int64_t i = 0; i < elements; ++i) {
    if (const double width = highest_[i] - lowest_[i]; std::isfinite(width))
      widest_ = std::max(widest_, width);
  }
}

bool RoundingRange::admits(int64_t element, double value) const {
  if (std::isnan(value)) return mayBeNan_[element];
  const double width = highest_[element] - lowest_[element];
  // A few runs miss the ends of a continuous range.
  const double margin = holdsFloats_ && std::isfinite(width) ? width : 0;
  return width > 0 && value >= lowest_[element] - margin && value <= highest_[element] + margin;
}

bool RoundingRange::isChaotic(double typicalSize) const {
  constexpr double kWide = 0.1;
  constexpr size_t kElementsPerWideOne = 10;
  size_t wide = 0;
  for (size_t i = 0; i < lowest_.size(); ++i)
    wide += highest_[i] - lowest_[i] > kWide * typicalSize ? 1 : 0;
  return holdsFloats_ && wide * kElementsPerWideOne > lowest_.size();
}

}  // namespace hone
