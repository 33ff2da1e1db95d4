// Winograd's minimal filtering F(2x2, 3x3) and F(4x4, 3x3), as a rewrite into more stages.
// Y = A^T [(G g G^T) . (B^T d B)] A, with the points 0, 1, -1, 2, -2 and infinity.
#include "compiler/schedule/primitives.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

using Values = std::vector<Expr>;
using Transform = Values (*)(const Values&);

Expr operator*(const Expr& value, double factor) { return value * floatLiteral(factor); }

Values transformInput(const Values& d) {
  if (d.size() == 4) return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
  const Expr even = d[4] - d[2] * 4;
  const Expr odd = d[3] - d[1] * 4;
  const Expr evenStep = d[4] - d[2];
  const Expr oddStep = d[3] - d[1];
  return {(d[0] - d[2]) * 4 + evenStep,
          even + odd,
          even - odd,
          evenStep + oddStep * 2,
          evenStep - oddStep * 2,
          (d[5] - d[3]) - oddStep * 4};
}

Values transformWeights2(const Values& g) {
  const Expr ends = g[0] + g[2];
  return {g[0], (ends + g[1]) * 0.5, (ends - g[1]) * 0.5, g[2]};
}

Values transformWeights4(const Values& g) {
  const Expr ends = g[0] + g[2];
  const Expr weighted = g[0] + g[2] * 4;
  return {g[0] * 0.25,
          (ends + g[1]) * (-1.0 / 6),
          (ends - g[1]) * (-1.0 / 6),
          (weighted + g[1] * 2) * (1.0 / 24),
          (weighted - g[1] * 2) * (1.0 / 24),
          g[2]};
}

Values transformOutput(const Values& m) {
  const Expr innerSum = m[1] + m[2];
  const Expr innerStep = m[1] - m[2];
  if (m.size() == 4) return {m[0] + innerSum, innerStep - m[3]};
  const Expr outerSum = m[3] + m[4];
  const Expr outerStep = m[3] - m[4];
  return {m[0] + innerSum + outerSum, innerStep + outerStep * 2, innerSum + outerSum * 4,
          innerStep + outerStep * 8 + m[5]};
}

/// Element `which` of the transform of `size` values. Once `which` is unrolled, no branch remains.
Expr transformed(Transform transform, int size, const Index& which,
                 const std::function<Expr(int)>& valueAt) {
  Values values(size);
  for (int i = 0; i < size; ++i) values[i] = valueAt(i);
  const Values results = transform(values);
  Expr chosen = results.back();
  for (int i = count(results) - 2; i >= 0; --i)
    chosen = guard({{which, i, i + 1}}, results[i], chosen);
  return chosen;
}

}  // namespace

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
  const int m = step.outputTile;
  require(m == 2 || m == 4, "the output tile is 2 or 4 wide");
  const int n = m + 2;
  const Stage conv = subject.stage();
  const Shape& out = conv.type.shape;
  const Shape grid{out[0], ceilDiv(out[1], m), ceilDiv(out[2], m)};
  const int64_t tiles = elementCount(grid);
  const int64_t channels = conv.reduction[2];
  const int64_t filters = out[3];
  const auto define = [&](const char* suffix, const Shape& shape, const auto& bodyAt) {
    return program.compute(conv.name + suffix, shape, bodyAt(axesOver(shape)));
  };

  const int padded =
      define(".tiles", {out[0], grid[1] * m + 2, grid[2] * m + 2, channels}, [&](const Indices& x) {
        return guard({{x[1], 0, out[1] + 2}, {x[2], 0, out[2] + 2}},
                     program.at(conv.body->args[0]->tensor, x), floatLiteral(0));
      });
  const int inputColumns = define(".in_columns", {tiles, n, n, channels}, [&](const Indices& x) {
    const Indices tile = unflatten(x[0], grid);
    return transformed(transformInput, n, x[1], [&](int row) {
      return program.at(padded, {tile[0], tile[1] * m + row, tile[2] * m + x[2], x[3]});
    });
  });
  const int input = define(".in", {tiles, n, n, channels}, [&](const Indices& x) {
    return transformed(transformInput, n, x[2], [&](int column) {
      return program.at(inputColumns, {x[0], x[1], column, x[3]});
    });
  });

  const Transform transformWeights = m == 2 ? transformWeights2 : transformWeights4;
  const int weightColumns =
      define(".weight_columns", {n, 3, channels, filters}, [&](const Indices& x) {
        return transformed(transformWeights, 3, x[0], [&](int row) {
          return program.at(conv.body->args[1]->tensor, {row, x[1], x[2], x[3]});
        });
      });
  const int weights = define(".weights", {n, n, channels, filters}, [&](const Indices& x) {
    return transformed(transformWeights, 3, x[1], [&](int column) {
      return program.at(weightColumns, {x[0], column, x[2], x[3]});
    });
  });

  const Indices p = axesOver({tiles, n, n, filters, channels});
  const int product = program.reduce(
      conv.name + ".product", {tiles, n, n, filters}, ScalarOp::Add, {channels},
      program.at(input, {p[0], p[1], p[2], p[4]}) * program.at(weights, {p[1], p[2], p[4], p[3]}));
  const int outputColumns = define(".out_columns", {tiles, m, n, filters}, [&](const Indices& x) {
    return transformed(transformOutput, n, x[1],
                       [&](int row) { return program.at(product, {x[0], row, x[2], x[3]}); });
  });

  const Indices y = axesOver(out);
  const Index tile = flatten({y[0], y[1] / m, y[2] / m}, grid);
  subject.stage().reduction.clear();
  subject.stage().body = transformed(transformOutput, n, y[2] % m, [&](int column) {
    return program.at(outputColumns, {tile, y[1] % m, column, y[3]});
  });
  subject.plan() = plainPlan(subject.stage());
  return padded;
}

}  // namespace hone
