#include "compiler/loops/program.h"

#include "compiler/support/error.h"

namespace hone {

void Stage::setReduction(Dims dims) {
  reduction = dims.capacities();
  varyingReduction = dims.varies() ? std::move(dims) : Dims();
}

int Program::add(Stage stage) {
  const std::string stem = stage.name;
  const auto isNumbered = [&](const Stage& other) {
    return other.name.starts_with(stem) &&
           other.name.find_last_not_of("0123456789") == stem.size() &&
           other.name[stem.size()] == '_';
  };
  for (auto number = 2 + std::ranges::count_if(stages_, isNumbered); find(stage.name) >= 0;
       ++number) {
    stage.name = fmt::format("{}_{}", stem, number);
  }
  stages_.push_back(std::move(stage));
  return size() - 1;
}

int Program::compute(std::string name, Dims shape, Expr body) {
  return reduce(std::move(name), std::move(shape), ScalarOp::Add, {}, std::move(body));
}

int Program::reduce(std::string name, Dims shape, ScalarOp reducer, Dims reduction, Expr body) {
  Stage stage{.name = std::move(name),
              .type = TensorType::of(body->type, std::move(shape)),
              .body = std::move(body),
              .reducer = reducer};
  checkShape(stage.type.shape);
  stage.setReduction(std::move(reduction));
  return add(std::move(stage));
}

Var Program::varOf(const Dim& dim) {
  if (!contains(extents_, dim)) extents_.push_back(dim);
  const auto position = static_cast<int>(std::ranges::find(extents_, dim) - extents_.begin());
  return {kFirstExtentVar + position, dim.capacity() + 1};
}

Index Program::indexOf(const Dim& dim) {
  if (!dim.varies()) return dim.constant();
  const int64_t shift = std::min<int64_t>(dim.range().lowest, 0);
  return Index(varOf(dim - shift)) + shift;
}

void Program::bound(Bounds& bounds, const Index& index, const Dim& end) {
  bounds.push_back({index, 0, end.varies() ? kNoEdge : end.constant()});
  if (end.varies()) bounds.push_back({index - indexOf(end), -kNoEdge, 0});
}

Expr Program::below(const Index& index, const Dim& end, Expr inside, Expr outside) {
  Bounds bounds;
  bound(bounds, index, end);
  return guard(bounds, std::move(inside), std::move(outside));
}

Expr Program::at(int id, Indices indices) const {
  const Stage& stage = stages_[id];
  invariant(count(indices) == stage.rank(), "a stage is read with the wrong number of indices");
  if (stage.isComputed() && !stage.reduces() && stage.body->kind == ExprKind::Literal) {
    return stage.body;
  }
  return load(stage.type.dtype, id, std::move(indices));
}

int Program::find(std::string_view name) const {
  const auto found = std::ranges::find(stages_, name, &Stage::name);
  return found == stages_.end() ? -1 : static_cast<int>(found - stages_.begin());
}

std::vector<int> Program::operands() const {
  std::vector<int> ids;
  for (int id = 0; id < size(); ++id) {
    if (!stages_[id].isComputed()) ids.push_back(id);
  }
  return ids;
}

std::vector<int> Program::producersOf(int id) const {
  std::vector<int> ids;
  if (!stages_[id].isComputed()) return ids;
  for (const ExprNode* read : loadsOf(stages_[id].body)) {
    if (!contains(ids, read->tensor)) ids.push_back(read->tensor);
  }
  return ids;
}

std::vector<int> Program::ancestors(int root) const {
  std::vector<int> order;
  std::vector<bool> seen(stages_.size());
  const auto visit = [&](const auto& self, int id) -> void {
    if (seen[id]) return;
    seen[id] = true;
    for (const int producer : producersOf(id)) self(self, producer);
    order.push_back(id);
  };
  visit(visit, root);
  return order;
}

std::vector<int> Program::consumersOf(int id) const {
  std::vector<int> ids = ancestors(output());
  std::erase_if(ids, [&](int other) { return !contains(producersOf(other), id); });
  return ids;
}

std::vector<bool> Program::constantStages() const {
  std::vector<bool> constant(stages_.size());
  for (const int id : ancestors(output())) {
    const Stage& stage = stages_[id];
    const bool needsRun = stage.source == Stage::Source::Input || stage.isRunTime ||
                          stage.varies() ||
                          (!extents_.empty() && stage.isComputed() && usesExtent(stage.body));
    constant[id] = !needsRun && id != output() &&
                   std::ranges::all_of(producersOf(id), [&](int from) { return constant[from]; });
  }
  return constant;
}

double Program::flops() const {
  double total = 0;
  for (const int id : ancestors(output())) {
    const Stage& stage = stages_[id];
    if (!stage.isComputed()) continue;
    double perPoint = stage.reduces() ? 1 : 0;
    forEachNode(stage.body,
                [&](const ExprNode& node) { perPoint += node.kind == ExprKind::Apply ? 1 : 0; });
    total += perPoint * static_cast<double>(stage.type.elements()) *
             static_cast<double>(elementCount(stage.reduction));
  }
  return total;
}

Bindings bindAxes(const Indices& indices) {
  Bindings bindings;
  bindings.reserve(indices.size());
  for (const Index& index : indices) bindings.emplace_back(count(bindings), index);
  return bindings;
}

std::string print(const Program& program, int root) {
  std::string text;
  for (const int id : program.ancestors(root)) {
    const Stage& stage = program[id];
    text += fmt::format("{}: {} = ", stage.name, print(stage.type));
    if (stage.reduces()) {
      text += fmt::format("{} over {} of ", nameOf(stage.reducer), print(stage.reductionDims()));
    }
    if (stage.isComputed()) {
      text += print(stage.body, [&](int tensor) { return program[tensor].name; }) + "\n";
    } else {
      text += stage.source == Stage::Source::Input ? "input\n" : "constant\n";
    }
  }
  return text;
}

}  // namespace hone
