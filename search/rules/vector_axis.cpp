// The rules vectorize a reduction along its last axis. This one makes another axis the last.
#include <numeric>

#include "compiler/ops/precision.h"
#include "search/rules/reads.h"
#include "search/rules/rules.h"

namespace hone {
namespace {

using Order = std::vector<int>;

/// The element of stage `to` that element `at` of stage `from` reads, on the first way there.
std::optional<Indices> follow(const Program& program, int from, const Indices& at, int to) {
  if (from == to) return at;
  if (!program[from].isComputed()) return std::nullopt;
  for (const ExprNode* read : loadsOf(program[from].body)) {
    if (!contains(program.ancestors(read->tensor), to)) continue;
    Indices next = read->indices;
    for (Index& index : next) index = index.substitute(bindAxes(at));
    return follow(program, read->tensor, next, to);
  }
  return std::nullopt;
}

/// The axis of the reduction behind each axis of the output, if they are the same but for order.
std::optional<Order> orderOfOutput(const Draft& draft, int id) {
  const Shape& shape = draft.stage(draft.output()).type.shape;
  const Indices axes = axesOver(shape);
  const std::optional<Indices> read = follow(draft.program(), draft.output(), axes, id);
  if (!read || read->size() != axes.size()) return std::nullopt;
  Order order;
  for (int axis = 0; axis < count(axes); ++axis) {
    int source = 0;
    const auto matches = [&] {
      return (*read)[source] == axes[axis] && draft.stage(id).extent(source) == shape[axis];
    };
    while (source < count(axes) && (contains(order, source) || !matches())) ++source;
    if (source == count(axes)) return std::nullopt;
    order.push_back(source);
  }
  return order;
}

/// The only reduction of a function, if it is in float32; else -1.
int soleReductionOf(const Draft& draft) {
  std::vector<int> ids = runningStagesOf(draft.program());
  std::erase_if(ids, [&](int id) { return !draft.stage(id).reduces(); });
  const bool suits = count(ids) == 1 && draft.output() == draft.program().output() &&
                     draft.keptOperands().empty() && !isNarrowed(draft.program()) &&
                     draft.stage(ids[0]).type.dtype == DType::Float32;
  return suits ? ids[0] : -1;
}

/// Whether it is a pool or a depthwise convolution whose input lies in vectors along `axis`.
bool isWindowAlong(const Draft& draft, int id, int axis) {
  const Stage& stage = draft.stage(id);
  const std::vector<Read> reads = readsOf(draft.program(), id);
  if (reads.empty() || reads[0].offset.stride(vectorAxisOf(stage)) != 1) return false;
  for (const int operand : draft.program().operands()) {
    if (draft.stage(operand).source != Stage::Source::Input) continue;
    if (const std::optional<Indices> at =
            follow(draft.program(), reads[0].tensor, reads[0].indices, operand)) {
      const int64_t stride = flatten(*at, draft.stage(operand).type.shape).stride(axis).value_or(0);
      return variesWithEveryResult(stage, reads[0]) && (stride == 1 || stride == 2);
    }
  }
  return false;
}

void permute(Draft& draft, int id, const Order& order) {
  if (!std::ranges::is_sorted(order)) draft.apply(steps::Permute{draft.nameOf(id), order});
}

}  // namespace

void chooseVectorAxis(Draft& draft) {
  const int id = soleReductionOf(draft);
  if (id < 0 || draft.target.isC()) return;
  const Stage stage = draft.stage(id);
  const int own = vectorAxisOf(stage);
  const std::optional<Order> ofOutput = own < 0 ? std::nullopt : orderOfOutput(draft, id);
  if (!ofOutput) return;
  const int written = (*ofOutput)[vectorAxisOf(draft.stage(draft.output()))];

  // The values count axes from the reduction's own, so that they carry over to other ranks.
  const int64_t lanes = draft.target.lanes;
  std::vector<int64_t> options{0};
  for (int axis = 0; axis < own; ++axis) {
    const bool isBeside = axis == own - 1 || axis == written;
    if (isBeside && 2 * stage.extent(axis) > lanes) options.push_back(own - axis);
  }
  const bool followsOutput = stage.extent(written) >= lanes && isWindowAlong(draft, id, written);
  const int axis = own - static_cast<int>(draft.chooseForWeights(
                             id, "vector_axis", options, followsOutput ? own - written : 0, true));
  if (axis == written) return permute(draft, id, *ofOutput);

  // The reduction and its epilogue then run in their own order, and the output transposes them.
  Order order(stage.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis], order[own]);
  Order ofCopy;
  for (const int source : order)
    ofCopy.push_back(static_cast<int>(std::ranges::find(*ofOutput, source) - ofOutput->begin()));
  const bool isBare = id == draft.output();
  const int copy = draft.apply(steps::CacheWrite{draft.nameOf(draft.output())});
  permute(draft, copy, ofCopy);
  if (!isBare) permute(draft, id, order);
  draft.keepApart(copy);
}

}  // namespace hone
