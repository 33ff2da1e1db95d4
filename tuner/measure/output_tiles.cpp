#include "tuner/measure/output_tiles.h"

#include <map>

namespace hone {
namespace {

/// A few milliseconds of the interpreter.
constexpr double kTileWork = 1e6;

/// Tiles grow until each takes at most this many times its share of the work.
constexpr double kMostRepetition = 4;

using Box = std::vector<Interval>;

/// Makes `needed` enclose what `read` touches of a tensor of this shape.
void enclose(Box& needed, const ExprNode& read, const Shape& shape) {
  const bool isFirst = needed.empty();
  needed.resize(shape.size());
  for (int axis = 0; axis < count(shape); ++axis) {
    const Interval range = read.indices[axis].range();
    const Interval inside{
        std::clamp<int64_t>(range.lowest, 0, std::max<int64_t>(shape[axis] - 1, 0)),
        std::min(std::max<int64_t>(range.highest, 0), shape[axis] - 1)};
    needed[axis] = isFirst ? inside
                           : Interval{std::min(needed[axis].lowest, inside.lowest),
                                      std::max(needed[axis].highest, inside.highest)};
  }
}

/// Shrinks each computed stage to the box that `ofOutput` needs of it.
Program cropped(Program program, const Box& ofOutput) {
  const std::vector<int> stages = program.ancestors(program.output());
  std::map<int, Box> boxes{{program.output(), ofOutput}};
  for (auto id = stages.rbegin(); id != stages.rend(); ++id) {
    Stage& stage = program[*id];
    if (!stage.isComputed() || !boxes.contains(*id)) continue;
    Indices positions;
    for (int axis = 0; axis < stage.rank(); ++axis) {
      const auto [lowest, highest] = boxes[*id][axis];
      stage.type.shape[axis] = highest - lowest + 1;
      positions.push_back(Index(Var{axis, stage.type.shape[axis]}) + lowest);
    }
    stage.body = rewrite(stage.body, bindAxes(positions));
    for (const ExprNode* read : loadsOf(stage.body)) {
      const Stage& producer = program[read->tensor];
      if (producer.isComputed()) enclose(boxes[read->tensor], *read, producer.type.shape);
    }
  }
  const auto readWithinBox = [&](const ExprNode& read, Indices indices) -> Expr {
    if (!boxes.contains(read.tensor)) return nullptr;
    for (int axis = 0; axis < count(indices); ++axis)
      indices[axis] = indices[axis] - boxes[read.tensor][axis].lowest;
    return load(read.type, read.tensor, std::move(indices));
  };
  for (const auto& [id, box] : boxes) {
    if (program[id].isComputed()) program[id].body = rewrite(program[id].body, {}, readWithinBox);
  }
  return program;
}

}  // namespace

double workOf(const Program& program) {
  double work = program.flops();
  for (const int id : program.ancestors(program.output()))
    work += program[id].isComputed() ? static_cast<double>(program[id].type.elements()) : 0;
  return work;
}

OutputTiles::OutputTiles(const Program& program, int64_t fewestElements)
    : program_(program), shape_(program[program.output()].type.shape) {
  shape_.insert(shape_.begin(), 1);
  const int64_t elements = elementCount(shape_);
  const double work = std::max(workOf(program), kTileWork);
  auto wanted = static_cast<int64_t>(std::ceil(static_cast<double>(elements) * kTileWork / work));
  wanted = std::max(wanted, fewestElements);
  for (cutInto(wanted); size() > 1; cutInto(wanted *= 2)) {
    if (workOf(programFor(0)) * static_cast<double>(size()) <= kMostRepetition * work) return;
  }
}

void OutputTiles::cutInto(int64_t elements) {
  innerElements_ = 1;
  for (axis_ = count(shape_) - 1; axis_ > 0 && innerElements_ * shape_[axis_] <= elements; --axis_)
    innerElements_ *= shape_[axis_];
  length_ = axis_ == 0 ? 1 : elements / innerElements_;
}

int64_t OutputTiles::size() const {
  return elementCount({shape_.begin(), shape_.begin() + axis_}) * tilesPerRow();
}

int64_t OutputTiles::tileOf(int64_t element) const {
  const int64_t position = element / innerElements_;
  return position / shape_[axis_] * tilesPerRow() + position % shape_[axis_] / length_;
}

int64_t OutputTiles::firstElementOf(int64_t tile) const {
  return (tile / tilesPerRow() * shape_[axis_] + tile % tilesPerRow() * length_) * innerElements_;
}

Program OutputTiles::programFor(int64_t tile) const {
  if (size() == 1) return program_;
  const Indices corner = unflatten(firstElementOf(tile), shape_);
  Box box;
  for (int axis = 1; axis < count(shape_); ++axis) {
    const int64_t first = corner[axis].constant();
    const int64_t length = axis < axis_ ? 1 : axis == axis_ ? length_ : shape_[axis];
    box.push_back({first, std::min(first + length, shape_[axis]) - 1});
  }
  return cropped(program_, box);
}

}  // namespace hone
