#include "compiler/loops/interpreter.h"

#include <array>
#include <cmath>
#include <deque>
#include <unordered_map>

#include "compiler/loops/evaluate.h"
#include "compiler/support/error.h"
#include "compiler/support/random.h"

namespace hone {
namespace {

void copyPoint(DType type, const Run& from, int source, Run& to, int destination) {
  if (isFloat(type)) {
    to.reals[destination] = from.reals[source];
  } else {
    to.integers[destination] = from.integers[source];
  }
}

/// Steps `point[first, last)` to the next point of `stage`; false after the last one.
bool advance(const Stage& stage, std::vector<int64_t>& point, int first, int last) {
  for (int axis = last - 1; axis >= first; --axis) {
    if (++point[axis] < stage.extent(axis)) return true;
    point[axis] = 0;
  }
  return false;
}

class StageEvaluator {
 public:
  StageEvaluator(const Program& program, int id, const std::vector<Tensor>& values,
                 const Jitter& jitter)
      : program_(program),
        values_(values),
        stage_(program[id]),
        roundings_(jitter.roundings),
        random_(Random(jitter.seed).next() + id),
        point_(kFirstLookupVar),
        runAxis_(stage_.rank() - 1) {
    while (runAxis_ > 0 && stage_.extent(runAxis_) == 1) --runAxis_;
    SlotOf slotOf;
    body_ = makeSlot(*stage_.body, slotOf);
  }

  Tensor evaluate() {
    Tensor result(stage_.type);
    if (stage_.type.elements() == 0) return result;
    const int64_t runExtent = runAxis_ < 0 ? 1 : stage_.extent(runAxis_);
    int64_t stored = 0;
    do {
      for (int64_t start = 0; start < runExtent; start += kRunLength) {
        const int length = static_cast<int>(std::min<int64_t>(kRunLength, runExtent - start));
        if (runAxis_ >= 0) point_[runAxis_] = start;
        const Run& run = stage_.reduces() ? reduceRun(length) : evaluateAfresh(*body_, length);
        store(run, length, result, stored);
        stored += length;
      }
    } while (advance(stage_, point_, 0, runAxis_));
    return result;
  }

 private:
  struct Slot {
    const ExprNode* node = nullptr;
    std::vector<Slot*> args;
    const Tensor* tensor = nullptr;
    int64_t elements = 0;
    Index offset;
    std::optional<int64_t> stride;
    uint64_t evaluatedAt = 0;
    Run run{};
  };

  using SlotOf = std::unordered_map<const ExprNode*, Slot*>;

  Slot* makeSlot(const ExprNode& node, SlotOf& slotOf) {
    if (const auto known = slotOf.find(&node); known != slotOf.end()) return known->second;
    Slot& slot = slots_.emplace_back(Slot{.node = &node});
    for (const Expr& arg : node.args) {
      // A branch is evaluated for pieces of a run, so it cannot share slots with its surroundings.
      SlotOf ownSlots;
      slot.args.push_back(makeSlot(*arg, node.kind == ExprKind::Apply ? slotOf : ownSlots));
    }
    if (node.var.id >= count(point_)) {
      point_.resize(node.var.id + 1);
    }
    if (node.kind == ExprKind::Load) {
      slot.tensor = &values_[node.tensor];
      slot.elements = slot.tensor->type().elements();
      slot.offset = flatten(node.indices, program_[node.tensor].type.shape);
      slot.stride = slot.offset.stride(runAxis_);
    }
    slot.run.reals.fill(node.real);
    slot.run.integers.fill(node.integer);
    return slotOf[&node] = &slot;
  }

  static void store(const Run& run, int length, Tensor& result, int64_t offset) {
    withStorageType(result.type().dtype, [&]<class T>(T) {
      T* out = result.data<T>() + offset;
      for (int i = 0; i < length; ++i) {
        out[i] = std::is_integral_v<T> ? T(run.integers[i]) : T(run.reals[i]);
      }
    });
  }

  const Run& reduceRun(int length) {
    const DType type = stage_.type.dtype;
    const Expr identity = identityOf(stage_.reducer, type);
    total_.reals.fill(identity->real);
    total_.integers.fill(identity->integer);
    if (elementCount(stage_.reduction) == 0) return total_;
    const bool jitters = roundings_ != 0 && isFloat(type) &&
                         (stage_.reducer == ScalarOp::Add || stage_.reducer == ScalarOp::Mul);
    if (jitters) squares_.fill(0);
    do {
      const Run& term = evaluateAfresh(*body_, length);
      applyOp(stage_.reducer, {type, type, type}, total_, term, total_, length);
      for (int i = 0; jitters && i < length; ++i) squares_[i] += total_.reals[i] * total_.reals[i];
    } while (advance(stage_, point_, stage_.rank(), stage_.axisCount()));
    // Each running total is rounded, and those errors add up like the steps of a random walk.
    const double rootOfTerms = std::sqrt(static_cast<double>(elementCount(stage_.reduction)));
    for (int i = 0; jitters && i < length; ++i) {
      move(
          total_.reals[i], type,
          stage_.reducer == ScalarOp::Add ? std::sqrt(squares_[i]) : rootOfTerms * total_.reals[i]);
    }
    return total_;
  }

  /// By up to the jitter's number of rounding errors of `size`.
  void move(double& value, DType type, double size) {
    const double draw = random_.unit() - 0.5;
    const double share = draw + std::copysign(0.5, draw);
    // A double is all that the interpreter has, so it cannot tell whether one is exact.
    const bool isExact =
        type == DType::Float64 ? value == std::trunc(value) : value == static_cast<float>(value);
    if (isExact || !std::isfinite(size)) return;
    value += roundings_ * share * std::abs(size) * (type == DType::Float64 ? 0x1p-53 : 0x1p-24);
  }

  int64_t valueAt(const Index& index, int lane) const {
    return index.evaluate([&](int var) { return point_[var] + (var == runAxis_ ? lane : 0); });
  }

  const Run& evaluateAfresh(Slot& slot, int length) {
    const uint64_t outer = std::exchange(epoch_, ++lastEpoch_);
    evaluate(slot, length);
    epoch_ = outer;
    return slot.run;
  }

  const Run& evaluate(Slot& slot, int length) {
    if (slot.evaluatedAt == epoch_) return slot.run;
    switch (slot.node->kind) {
      case ExprKind::Literal:
        break;
      case ExprKind::Load:
        read(slot, length);
        break;
      case ExprKind::Apply:
        applyNode(slot, length);
        break;
      case ExprKind::Position:
        for (int i = 0; i < length; ++i) slot.run.integers[i] = valueAt(slot.node->indices[0], i);
        break;
      case ExprKind::Pack:
        packParts(slot, length);
        break;
      default:
        branch(slot, length);
    }
    slot.evaluatedAt = epoch_;
    return slot.run;
  }

  void read(Slot& slot, int length) const {
    withStorageType(slot.node->type, [&]<class T>(T) {
      const T* data = slot.tensor->data<T>();
      auto* out = [&] {
        if constexpr (!std::is_integral_v<T>) {
          return slot.run.reals.data();
        } else {
          return slot.run.integers.data();
        }
      }();
      const auto checked = [&](int64_t offset) {
        invariant(offset >= 0 && offset < slot.elements, "a tensor expression reads out of bounds");
        return offset;
      };
      if (!slot.stride) {
        for (int i = 0; i < length; ++i) out[i] = +data[checked(valueAt(slot.offset, i))];
        return;
      }
      const int64_t first = checked(valueAt(slot.offset, 0));
      const int64_t stride = *slot.stride;
      checked(first + stride * (length - 1));
      if (stride == 0) {
        std::fill_n(out, length, data[first]);
      } else {
        for (int i = 0; i < length; ++i) out[i] = +data[first + stride * i];
      }
    });
  }

  void applyNode(Slot& slot, int length) {
    for (Slot* arg : slot.args) evaluate(*arg, length);
    const ExprNode& node = *slot.node;
    const Run& first = slot.args.front()->run;
    if (node.op != ScalarOp::Select) {
      applyOp(node.op, {node.args[0]->type, node.args.back()->type, node.type}, first,
              slot.args.back()->run, slot.run, length);
      const bool jitters = roundings_ != 0 && isFloat(node.type) && !stage_.reduces();
      for (int i = 0; jitters && i < length; ++i)
        move(slot.run.reals[i], node.type, slot.run.reals[i]);
      return;
    }
    for (int i = 0; i < length; ++i) {
      copyPoint(node.type, slot.args[first.integers[i] != 0 ? 1 : 2]->run, i, slot.run, i);
    }
  }

  void packParts(Slot& slot, int length) {
    const ExprNode& node = *slot.node;
    const int bits = 8 * info(node.args[0]->type).bytes;
    slot.run.integers.fill(0);
    for (int part = 0; part < node.var.extent; ++part) {
      point_[node.var.id] = part;
      const Run& parts = evaluateAfresh(*slot.args[0], length);
      for (int i = 0; i < length; ++i)
        slot.run.integers[i] |= (parts.integers[i] & ((1 << bits) - 1)) << (part * bits);
    }
    for (int i = 0; i < length; ++i) slot.run.integers[i] = wrapTo(node.type, slot.run.integers[i]);
  }

  /// Evaluates a Guard or a Lookup in pieces, each of which takes one branch or one position.
  void branch(Slot& slot, int length) {
    const ExprNode& node = *slot.node;
    std::array<int64_t, kRunLength> choices{};
    if (node.kind == ExprKind::Lookup) {
      const Run& positions = evaluate(*slot.args[0], length);
      for (int i = 0; i < length; ++i) {
        choices[i] = std::clamp<int64_t>(positions.integers[i], 0, node.var.extent - 1);
      }
    }
    for (const Bound& bound : node.bounds) {
      const bool uniform = !bound.index.uses(runAxis_);
      const int64_t first = valueAt(bound.index, 0);
      for (int i = 0; i < length; ++i) {
        const int64_t value = uniform ? first : valueAt(bound.index, i);
        if (value < bound.begin || value >= bound.end) choices[i] = 1;
      }
    }
    for (int start = 0, end = 0; start < length; start = end) {
      while (end < length && choices[end] == choices[start]) ++end;
      if (node.kind == ExprKind::Lookup) point_[node.var.id] = choices[start];
      Slot& taken = *slot.args[node.kind == ExprKind::Lookup ? 1 : choices[start]];
      if (start > 0) point_[runAxis_] += start;
      const Run& piece = evaluateAfresh(taken, end - start);
      if (start > 0) point_[runAxis_] -= start;
      for (int i = start; i < end; ++i) copyPoint(node.type, piece, i - start, slot.run, i);
    }
  }

  const Program& program_;
  const std::vector<Tensor>& values_;
  const Stage& stage_;
  double roundings_;
  Random random_;
  std::vector<int64_t> point_;
  int runAxis_;
  std::deque<Slot> slots_;
  Slot* body_ = nullptr;
  uint64_t epoch_ = 0;  // Slots evaluated in the current epoch are reused.
  uint64_t lastEpoch_ = 0;
  Run total_{};
  std::array<double, kRunLength> squares_{};  // Of the running totals, under a jitter.
};

}  // namespace

void evaluateStage(const Program& program, int root, std::vector<Tensor>& values,
                   const Jitter& jitter) {
  if (values[root].defined()) return;
  invariant(program[root].isComputed(), "an operand has no value");
  for (const int producer : program.producersOf(root))
    evaluateStage(program, producer, values, jitter);
  values[root] = StageEvaluator(program, root, values, jitter).evaluate();
}

std::vector<Tensor> bindOperands(const Program& program, const std::vector<Tensor>& operands) {
  const std::vector<int> ids = program.operands();
  invariant(ids.size() == operands.size(), "a program is given the wrong number of operands");
  std::vector<Tensor> values(program.size());
  for (int i = 0; i < count(ids); ++i) values[ids[i]] = operands[i];
  return values;
}

Tensor interpret(const Program& program, const std::vector<Tensor>& operands) {
  std::vector<Tensor> values = bindOperands(program, operands);
  evaluateStage(program, program.output(), values);
  return values[program.output()];
}

}  // namespace hone
