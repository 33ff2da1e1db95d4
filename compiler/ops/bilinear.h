// Winograd's and Strassen's algorithms have one form. They transform both operands, multiply them
// at each of a few points, and transform the products back.
#pragma once

#include <functional>

#include "compiler/loops/program.h"

namespace hone {

using Terms = std::vector<Expr>;
using Transform = std::function<Terms(const Terms&)>;

inline Expr operator*(const Expr& value, double factor) { return value * floatLiteral(factor); }

/// One application of an algorithm: to one axis of a window, or one halving of a product.
struct BilinearLevel {
  int inputs = 0;
  int taps = 0;
  int points = 0;
  int outputs = 0;
  Transform ofInput;    ///< From `inputs` values to `points`.
  Transform ofWeights;  ///< From `taps` values to `points`.
  Transform ofOutput;   ///< From `points` values to `outputs`.
};

/// The product of the transformed operands. The points have one axis for each level, and `tile`
/// stands for all the axes of the tiles.
struct BilinearProduct {
  Dims shape;  ///< `[tile, points..., column]`
  int64_t depth = 0;
  int input = 0;    ///< A stage `[tile, points..., groups * depth]`.
  int weights = 0;  ///< A stage `[points..., depth, column]`.
  Indices inInput;  ///< The elements of those that a term takes.
  Indices inWeights;
};

/// Adds the stage of a product, and returns it.
using Multiply = std::function<int(const BilinearProduct&)>;
Multiply multiplyFloats(Program& program, const std::string& name);

struct Bilinear {
  std::string name;
  std::vector<BilinearLevel> levels;  ///< Up to three.
  Dims tiles;                         ///< Mostly one axis.
  int64_t groups = 1;
  int64_t depth = 1;  ///< Of one group.
  int64_t columns = 1;
  std::function<Expr(const Indices&)> inputAt;   ///< `[tile, inputs..., groups * depth]`
  std::function<Expr(const Indices&)> weightAt;  ///< `[taps..., depth, column]`
};

/// Adds the transforms around the product, and returns the result at `[tile, outputs..., column]`.
Expr expandBilinear(Program& program, const Bilinear& form, const Multiply& multiply,
                    const Indices& result);

/// The stages that expandBilinear() added under a name. Each list has one stage for each level, in
/// order, but the last transform of the output is part of the stage that reads it.
struct BilinearStages {
  BilinearStages(const Program& program, const std::string& name);

  int gathered;  ///< What Winograd's first transform reads; else -1.
  std::vector<int> inputs;
  std::vector<int> weights;
  int product;
  std::vector<int> outputs;
};

}  // namespace hone
