#include "compiler/ops/channel_mixing.h"

namespace hone {
namespace {

/// The Kronecker power of the matrix of 1, 1, 1 and -1.
int defineHadamard(Program& program, const std::string& name, double scale) {
  const Indices bits = axesOver({2, 2});
  const int base =
      program.compute(name + ".flip", {2, 2},
                      guard({{bits[0] + bits[1], 0, 2}}, floatLiteral(1), floatLiteral(-1)));
  const Indices at = axesOver({kMixedChannels, kMixedChannels});
  Expr element = floatLiteral(scale);
  for (int64_t bit = 1; bit < kMixedChannels; bit *= 2)
    element = element * program.at(base, {at[0] / bit % 2, at[1] / bit % 2});
  return program.compute(name + ".signs", {kMixedChannels, kMixedChannels}, element);
}

}  // namespace

Factor mixChannels(Program& program, Factor factor, double scale) {
  const int signs = defineHadamard(program, factor.name, scale);
  // Channels that are mixed lie far apart, so that whole vectors are added, and no lanes.
  const int axis = factor.firstDepthAxis;
  const int64_t spacing = factor.shape[axis].constant() / kMixedChannels;
  Dims shape = factor.shape;
  shape[axis] = spacing;
  shape.insert(shape.begin() + axis, kMixedChannels);
  Indices source = axesOf(shape);
  const Index to = source[axis];
  const Index from = Var{count(shape), kMixedChannels};
  source.erase(source.begin() + axis);
  source[axis] = source[axis] + from * spacing;
  const int mixed = program.reduce(factor.name + ".mixed", shape, ScalarOp::Add, {kMixedChannels},
                                   program.at(signs, {to, from}) * factor.at(source));
  factor.at = [&program, mixed, axis, spacing](Indices element) {
    const Index channel = std::exchange(element[axis], element[axis] % spacing);
    element.insert(element.begin() + axis, channel / spacing);
    return program.at(mixed, std::move(element));
  };
  factor.keepsInfinities = false;
  return factor;
}

}  // namespace hone
