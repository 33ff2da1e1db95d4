// Rewrites a float32 product into the stages of Strassen's algorithm.
//
// The halves interleave: even and odd rows, and even and odd runs of columns. A block of the result
// then needs only a block of each product, and the algorithm is tiled as Winograd's is.
#include "compiler/schedule/algorithms.h"
#include "compiler/schedule/primitives.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

// The quarters of a matrix are numbered by rows.

Terms strassenLeft(const Terms& a) {
  return {a[0] + a[3], a[2] + a[3], a[0], a[3], a[0] + a[1], a[2] - a[0], a[1] - a[3]};
}

Terms strassenRight(const Terms& b) {
  return {b[0] + b[3], b[0], b[1] - b[3], b[2] - b[0], b[3], b[0] + b[1], b[2] + b[3]};
}

Terms strassenResult(const Terms& m) {
  return {(m[0] + m[3]) + (m[6] - m[4]), m[2] + m[4], m[1] + m[3], (m[0] - m[1]) + (m[2] + m[5])};
}

/// The row and the column of a part, from its quarter at each level.
std::pair<Index, Index> partOf(std::span<const Index> quarters) {
  Index row;
  Index column;
  for (const Index& quarter : quarters) {
    row = row * 2 + quarter / 2;
    column = column * 2 + quarter % 2;
  }
  return {row, column};
}

/// Translates between the indices of a product and those of its bilinear form.
class StrassenIndices {
 public:
  StrassenIndices(Program& program, const Stage& stage, const steps::Strassen& step)
      : program_(program),
        stage_(stage),
        levels_(step.levels),
        parts_(int64_t{1} << step.levels),
        run_(step.run),
        rowAxis_(stage.rank() - 2),
        grid_(stage.type.shape.begin(), stage.type.shape.end() - 1),
        terms_(stage.reduction) {
    grid_.back() = ceilDiv(grid_.back(), parts_);
    terms_.back() = ceilDiv(terms_.back(), parts_);
  }

  Dim tiles() const { return rowAxis_ == 0 ? ceilDiv(stage_.dim(0), parts_) : elementCount(grid_); }
  int64_t depth() const { return elementCount(terms_); }
  int64_t columns() const { return ceilDiv(stage_.type.shape.back(), parts_ * run_) * run_; }

  /// At `[tile, quarters..., depth]`.
  Expr left(const Indices& at) const {
    const auto [row, half] = partOf(std::span(at).subspan(1, levels_));
    Indices point = unflatten(at[0], grid_);
    point.back() = point.back() * parts_ + row;
    point.emplace_back(0);
    return factorAt(0, point, half, at.back());
  }

  /// At `[quarters..., depth, column]`.
  Expr right(const Indices& at) const {
    const auto [half, run] = partOf(std::span(at).first(levels_));
    Indices point(grid_.size());
    point.push_back((at.back() / run_ * parts_ + run) * run_ + at.back() % run_);
    return factorAt(1, point, half, at[levels_]);
  }

  /// `[tile, quarters..., column]` of each element of the result.
  Indices result() const {
    Indices tile = axesOver(stage_.type.shape);
    const Index row = tile[rowAxis_];
    const Index column = tile.back();
    tile[rowAxis_] = row / parts_;
    Indices position{flatten(tile, grid_)};
    for (int64_t bit = parts_ / 2; bit > 0; bit /= 2)
      position.push_back(row / bit % 2 * 2 + column / (run_ * bit) % 2);
    position.push_back(column / (run_ * parts_) * run_ + column % run_);
    return position;
  }

 private:
  /// Zero beyond the product's edges.
  Expr factorAt(int factor, Indices point, const Index& half, const Index& depth) const {
    for (const Index& term : unflatten(depth, terms_)) point.push_back(term);
    point.back() = half * terms_.back() + point.back();
    Bounds inside;
    for (const int axis : {rowAxis_, rowAxis_ + 1, stage_.axisCount() - 1}) {
      const bool isOwn = factor == 0 || axis != rowAxis_;
      program_.bound(inside, point[axis], isOwn ? stage_.dim(axis) : stage_.extent(axis));
    }
    return guard(inside, rewrite(stage_.body->args[factor], bindAxes(point)), floatLiteral(0));
  }

  Program& program_;
  const Stage& stage_;
  int levels_;
  int64_t parts_;
  int64_t run_;
  int rowAxis_;
  Shape grid_;   ///< Of the rows of one part.
  Shape terms_;  ///< The reduction of one part.
};

}  // namespace

bool isMatrixProduct(const Stage& stage) {
  if (!isFloatProduct(stage) || stage.rank() < 2) return false;
  for (int axis = 0; axis < stage.rank() - 1; ++axis) {
    if (usesVar(stage.body->args[1], axis)) return false;
  }
  return !usesVar(stage.body->args[0], stage.rank() - 1);
}

int applyTo(const Subject& subject, const steps::Strassen& step) {
  constexpr int64_t kLongestRun = 64;
  subject.requireUnscheduled();
  const Stage direct = subject.stage();
  require(isMatrixProduct(direct), "the stage is not a float32 product of two matrices");
  require(step.levels >= 1 && step.levels <= kMostStrassenLevels, "there are 1 or 2 levels");
  require(step.run >= 1 && step.run <= kLongestRun, "a run has 1 to {} columns", kLongestRun);
  for (int axis = direct.rank() == 2 ? 1 : 0; axis < direct.axisCount(); ++axis)
    require(!direct.dim(axis).varies(), "only the rows may vary, and only as one axis; fuse them");
  Program& program = subject.program();
  const StrassenIndices indices(program, direct, step);
  const BilinearLevel halving{4, 4, 7, 4, strassenLeft, strassenRight, strassenResult};
  const Bilinear form{.name = direct.name,
                      .levels = std::vector(step.levels, halving),
                      .tiles = {indices.tiles()},
                      .depth = indices.depth(),
                      .columns = indices.columns(),
                      .inputAt = [&](const Indices& at) { return indices.left(at); },
                      .weightAt = [&](const Indices& at) { return indices.right(at); }};
  subject.redefine(
      {}, expandBilinear(program, form, multiplyFloats(program, direct.name), indices.result()));
  return subject.id;
}

}  // namespace hone
