#include "compiler/ops/reshape.h"

namespace hone {
namespace {

/// Cuts before each axis that varies. The first run has none, and may be empty.
std::vector<Dims> runsOfAxes(const Dims& dims) {
  std::vector<Dims> runs(1);
  for (const Dim& dim : dims) {
    if (dim.varies()) runs.emplace_back();
    runs.back().push_back(dim);
  }
  return runs;
}

/// As unflatten(), but an outermost axis that varies takes all that is left.
Indices unflattenRun(const Index& offset, const Dims& run) {
  const Shape shape = run.capacities();
  Indices indices = unflatten(offset, shape);
  if (run.varies())
    indices[0] = offset / std::max<int64_t>(elementCount({shape.begin() + 1, shape.end()}), 1);
  return indices;
}

}  // namespace

bool isPlainReshape(const Dims& from, const Dims& to) {
  return std::ranges::equal(runsOfAxes(from), runsOfAxes(to), {}, &Dims::product, &Dims::product);
}

Indices reshapedIndices(const Dims& from, const Dims& to, const Indices& indices) {
  invariant(isPlainReshape(from, to), "a reshape needs the extents of a run");
  const std::vector<Dims> sourceRuns = runsOfAxes(from);
  auto sourceRun = sourceRuns.begin();
  auto first = indices.begin();
  Indices source;
  for (const Dims& run : runsOfAxes(to)) {
    const Index offset = flatten({first, first + count(run)}, run.capacities());
    std::ranges::move(unflattenRun(offset, *sourceRun++), std::back_inserter(source));
    first += count(run);
  }
  return source;
}

}  // namespace hone
