// Rewrites a float32 convolution into the stages of Winograd's algorithm.
#include "compiler/ops/winograd.h"

#include "compiler/schedule/primitives.h"
#include "compiler/support/error.h"

namespace hone {

bool suitsWinograd(const Program& program, int id) {
  const Stage& conv = program[id];
  if (conv.rank() != 4 || conv.reduction.size() != 3 || conv.reduction[0] != 3 ||
      conv.reduction[1] != 3 || conv.reducer != ScalarOp::Add ||
      conv.type.dtype != DType::Float32 || conv.body->kind != ExprKind::Apply ||
      conv.body->op != ScalarOp::Mul) {
    return false;
  }
  const Indices out = axesOver(conv.type.shape);
  const Indices tap = axesOver(conv.reduction, 4);
  const ExprNode& data = *conv.body->args[0];
  const ExprNode& weights = *conv.body->args[1];
  return data.indices == Indices{out[0], out[1] + tap[0], out[2] + tap[1], tap[2]} &&
         weights.indices == Indices{tap[0], tap[1], tap[2], out[3]} &&
         program[weights.tensor].source == Stage::Source::Constant;
}

int applyTo(const Subject& subject, const steps::Winograd& step) {
  subject.requireUnscheduled();
  Program& program = subject.program();
  require(suitsWinograd(program, subject.id),
          "the stage is not a dense 3x3 convolution with stride 1 and constant weights");
  require(step.outputTile == 2 || step.outputTile == 4, "the output tile is 2 or 4 wide");
  const Stage direct = subject.stage();
  const auto multiply = [&](const WinogradProduct& of) {
    return program.reduce(direct.name + ".product", of.shape, ScalarOp::Add, {of.depth},
                          program.at(of.input, of.inInput) * program.at(of.weights, of.inWeights));
  };
  const WinogradConv conv{direct.name, direct.body->args[0]->tensor, direct.body->args[1]->tensor,
                          direct.type.shape, step.outputTile};
  subject.redefine({}, expandWinograd(program, conv, multiply));
  return subject.id;
}

}  // namespace hone
