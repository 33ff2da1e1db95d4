#include "compiler/ops/bilinear.h"

#include <array>

namespace hone {
namespace {

using ElementAt = std::function<Expr(const Indices&)>;

/// Traces hold these names: of the first level, of a middle one, and of the last.
using LevelNames = std::array<const char*, 3>;
constexpr LevelNames kInputNames{".in_columns", ".in_rows", ".in"};
constexpr LevelNames kWeightNames{".weight_columns", ".weight_rows", ".weights"};
constexpr LevelNames kOutputNames{".out_columns", ".out_rows", ".out"};

/// Transforms `length` values along `axis`. Once that axis is unrolled, no branch remains.
Expr transformedAt(const Transform& transform, int length, const ElementAt& source, Indices at,
                   int axis) {
  const Index which = at[axis];
  Terms values(length);
  for (int i = 0; i < length; ++i) {
    at[axis] = i;
    values[i] = source(at);
  }
  const Terms results = transform(values);
  Expr chosen = results.back();
  for (int i = count(results) - 2; i >= 0; --i)
    chosen = guard({{which, i, i + 1}}, results[i], chosen);
  return chosen;
}

/// Takes a tensor through the levels, one stage for each.
class Transformer {
 public:
  /// The axes of the levels start at `firstAxis` of `shape`.
  Transformer(Program& program, const Bilinear& form, const LevelNames& names, Dims shape,
              int firstAxis, ElementAt source)
      : program_(program),
        form_(form),
        names_(names),
        shape_(std::move(shape)),
        firstAxis_(firstAxis),
        source_(std::move(source)) {}

  Expr elementAt(int level, const Transform& transform, const Indices& at) const {
    const int axis = firstAxis_ + level;
    return transformedAt(transform, static_cast<int>(shape_[axis].constant()), source_, at, axis);
  }

  int addStage(int level, const Transform& transform, int results) {
    Dims shape = shape_;
    shape[firstAxis_ + level] = results;
    const char* suffix = level + 1 == count(form_.levels) ? names_.back() : names_.at(level);
    const int id =
        program_.compute(form_.name + suffix, shape, elementAt(level, transform, axesOf(shape)));
    shape_ = shape;
    source_ = [this, id](const Indices& at) { return program_.at(id, at); };
    return id;
  }

 private:
  Program& program_;
  const Bilinear& form_;
  const LevelNames& names_;
  Dims shape_;
  int firstAxis_;
  ElementAt source_;
};

Dims aroundLevels(Dims before, const Bilinear& form, int BilinearLevel::* extent,
                  const Dims& after) {
  for (const BilinearLevel& level : form.levels) before.push_back(level.*extent);
  before.insert(before.end(), after.begin(), after.end());
  return before;
}

BilinearProduct productOf(const Bilinear& form) {
  BilinearProduct product{aroundLevels(form.tiles, form, &BilinearLevel::points, {form.columns}),
                          form.depth};
  const Index term = Var{count(product.shape), form.depth};
  product.inInput = axesOf(product.shape);
  const Index column = product.inInput.back();
  product.inWeights = {product.inInput.begin() + count(form.tiles), product.inInput.end() - 1};
  product.inWeights.insert(product.inWeights.end(), {term, column});
  product.inInput.back() = column / (form.columns / form.groups) * form.depth + term;
  return product;
}

std::vector<int> stagesNamed(const Program& program, const std::string& name,
                             const LevelNames& suffixes) {
  std::vector<int> ids;
  for (const char* suffix : suffixes) {
    if (const int id = program.find(name + suffix); id >= 0) ids.push_back(id);
  }
  return ids;
}

}  // namespace

Multiply multiplyFloats(Program& program, const std::string& name) {
  return [&program, name](const BilinearProduct& of) {
    return program.reduce(name + ".product", of.shape, ScalarOp::Add, {of.depth},
                          program.at(of.input, of.inInput) * program.at(of.weights, of.inWeights));
  };
}

Expr expandBilinear(Program& program, const Bilinear& form, const Multiply& multiply,
                    const Indices& result) {
  const std::vector<BilinearLevel>& levels = form.levels;
  BilinearProduct product = productOf(form);
  Transformer input(
      program, form, kInputNames,
      aroundLevels(form.tiles, form, &BilinearLevel::inputs, {form.groups * form.depth}),
      count(form.tiles), form.inputAt);
  for (int i = 0; i < count(levels); ++i)
    product.input = input.addStage(i, levels[i].ofInput, levels[i].points);

  Transformer weights(program, form, kWeightNames,
                      aroundLevels({}, form, &BilinearLevel::taps, {form.depth, form.columns}), 0,
                      form.weightAt);
  for (int i = 0; i < count(levels); ++i)
    product.weights = weights.addStage(i, levels[i].ofWeights, levels[i].points);

  const int sums = multiply(product);
  Transformer output(program, form, kOutputNames, product.shape, count(form.tiles),
                     [&](const Indices& at) { return program.at(sums, at); });
  const int last = count(levels) - 1;
  for (int i = 0; i < last; ++i) output.addStage(i, levels[i].ofOutput, levels[i].outputs);
  return output.elementAt(last, levels[last].ofOutput, result);
}

BilinearStages::BilinearStages(const Program& program, const std::string& name)
    : gathered(program.find(name + ".tiles")),
      inputs(stagesNamed(program, name, kInputNames)),
      weights(stagesNamed(program, name, kWeightNames)),
      product(program.find(name + ".product")),
      outputs(stagesNamed(program, name, kOutputNames)) {}

}  // namespace hone
