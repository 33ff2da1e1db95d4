#include "tuner/engine/open_axes.h"

#include "compiler/frontend/onnx/dimension_formula.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr int kLeastRankOfImages = 4;

bool haveSameRanks(const Shapes& a, const Shapes& b) {
  return std::ranges::equal(a, b, {}, &Shape::size, &Shape::size);
}

/// Whether no other of `runs` reaches as far along some axis, upwards or downwards.
bool standsOut(const Shapes& run, const std::vector<Shapes>& runs) {
  const auto anyOther = [&](const auto& holds) {
    return std::ranges::any_of(runs, [&](const Shapes& other) {
      return &other != &run && haveSameRanks(other, run) && holds(other);
    });
  };
  for (int i = 0; i < count(run); ++i) {
    for (int axis = 0; axis < count(run[i]); ++axis) {
      const int64_t own = run[i][axis];
      if (!anyOther([&](const Shapes& other) { return other[i][axis] >= own; }) ||
          !anyOther([&](const Shapes& other) { return other[i][axis] <= own; }))
        return true;
    }
  }
  return !anyOther([](const Shapes&) { return true; });
}

std::string declaredShape(const std::vector<ModelSummary::Axis>& axes) {
  std::vector<std::string> words;
  words.reserve(axes.size());
  for (const auto& [extent, name] : axes)
    words.push_back(extent >= 0 ? std::to_string(extent) : name.empty() ? "?" : printable(name));
  return "[" + join(words, ",") + "]";
}

}  // namespace

bool ShapeBounds::holds(const Shapes& shapes) const {
  const auto isWithin = [](int64_t extent, const Interval& range) {
    return extent >= range.lowest && extent <= range.highest;
  };
  return std::ranges::equal(shapes, inputs, [&](const Shape& shape, const auto& ranges) {
    return std::ranges::equal(shape, ranges, isWithin);
  });
}

bool ExtremeRuns::add(const Shapes& shapes) {
  if (contains(runs_, shapes) || !standsOut(shapes, runs_)) return false;
  runs_.push_back(shapes);
  for (auto run = runs_.begin(); run != runs_.end();)
    run = standsOut(*run, runs_) ? run + 1 : runs_.erase(run);
  return true;
}

OpenAxes::OpenAxes(const Declaration& declaration)
    : inputs_(declaration.inputs),
      convolves_(std::ranges::any_of(declaration.operators, [](const std::string& type) {
        return lowerCase(type).find("conv") != std::string::npos;
      })) {}

bool OpenAxes::empty() const {
  return axesUnder({}).empty() &&
         std::ranges::all_of(inputs_, [](const auto& input) { return input.axes.has_value(); });
}

void OpenAxes::requireFit(const Shapes& shapes) const {
  require(shapes.size() == inputs_.size(), "the model has {} inputs, not {}", inputs_.size(),
          shapes.size());
  const auto fits = [](int64_t extent, const ModelSummary::Axis& axis) {
    return axis.extent < 0 ? extent >= 0 : extent == axis.extent;
  };
  for (int i = 0; i < count(shapes); ++i) {
    const auto& axes = inputs_[i].axes;
    if (axes && !std::ranges::equal(shapes[i], *axes, fits))
      fail(ErrorKind::BadShape, "input {} has the shape {}, but the model takes {}",
           quote(inputs_[i].name), print(shapes[i]), declaredShape(*axes));
  }
}

void OpenAxes::requireKnown(const DimensionRanges& given) const {
  GivenDimensions dimensions(given);
  for (const Axis& axis : axesUnder({}))
    dimensions.find(
        inputs_[axis.input].name, axis.position,
        axis.name == nameOfAxis(inputs_[axis.input].name, axis.position) ? "" : axis.name);
  dimensions.requireAllUsed();
}

int OpenAxes::rankOf(int input, const ImportOptions& extents) const {
  const Declaration::Port& port = inputs_[input];
  if (port.axes) return count(*port.axes);
  if (extents.shapes.contains(port.name)) return count(extents.shapes.at(port.name));
  int rank = 0;
  while (extents.detachedAxes.contains(nameOfAxis(port.name, rank))) ++rank;
  return rank;
}

std::vector<OpenAxes::Axis> OpenAxes::axesUnder(const ImportOptions& extents) const {
  std::vector<Axis> open;
  for (int input = 0; input < count(inputs_); ++input) {
    const Declaration::Port& port = inputs_[input];
    for (int position = 0; position < rankOf(input, extents); ++position) {
      const auto [extent, name] = port.axes ? (*port.axes)[position] : ModelSummary::Axis();
      const std::string own = nameOfAxis(port.name, position);
      const bool isAlone = name.empty() || name == "?" || extents.detachedAxes.contains(own) ||
                           extents.dimensions.contains(own);
      if (extent < 0) open.push_back({input, position, isAlone ? own : name});
    }
  }
  return open;
}

void OpenAxes::detachWhatDisagrees(ImportOptions& extents, const Shapes& run) const {
  const std::vector<Axis> axes = axesUnder(extents);
  NamedExtents named;
  std::set<std::string> untrue;
  for (const auto& [input, position, name] : axes) {
    const int64_t extent = run[input][position];
    if (named.emplace(name, extent).first->second != extent) untrue.insert(name);
  }
  for (const auto& [name, extent] : named) {
    if (evaluateFormula(name, named).value_or(extent) != extent) untrue.insert(name);
  }
  for (const auto& [input, position, name] : axes) {
    if (untrue.contains(name))
      extents.detachedAxes.insert(nameOfAxis(inputs_[input].name, position));
  }
}

ImportOptions OpenAxes::extentsOf(std::vector<Shapes> runs) const {
  const Shapes example = runs.at(0);
  std::erase_if(runs, [&](const Shapes& run) { return !haveSameRanks(run, example); });
  ImportOptions extents;
  for (int input = 0; input < count(inputs_); ++input) {
    if (inputs_[input].axes) continue;
    if (example[input].empty()) extents.shapes[inputs_[input].name] = {};
    for (int position = 0; position < count(example[input]); ++position)
      extents.detachedAxes.insert(nameOfAxis(inputs_[input].name, position));
  }
  for (const Shapes& run : runs) detachWhatDisagrees(extents, run);
  NamedExtents named;
  for (const auto& [input, position, name] : axesUnder(extents))
    named.emplace(name, example[input][position]);
  for (const auto& [name, extent] : named) {
    if (!evaluateFormula(name, named)) extents.example[name] = extent.constant();
  }
  for (const auto& [name, extent] : extents.example) extents.dimensions[name] = {};
  for (const SeenDimension& dimension : dimensionsOf(extents, runs))
    extents.dimensions[dimension.name] = dimension.seen;
  return extents;
}

std::vector<SeenDimension> OpenAxes::dimensionsOf(const ImportOptions& extents,
                                                  const std::vector<Shapes>& runs) const {
  const std::vector<Axis> axes = axesUnder(extents);
  std::vector<SeenDimension> dimensions;
  for (const auto& [input, position, name] : axes) {
    if (!extents.dimensions.contains(name) ||
        std::ranges::count(dimensions, name, &SeenDimension::name) > 0)
      continue;
    const auto isSide = [&input = input](const Axis& one) {
      return one.input == input && one.position > 0;
    };
    const int rank = rankOf(input, extents);
    const bool isImage =
        convolves_ && rank >= kLeastRankOfImages && std::ranges::count_if(axes, isSide) > 1;
    const bool isBatch = position == 0 && rank > 1;
    Interval seen{INT64_MAX, 0};
    for (const Shapes& run : runs) {
      if (count(run[input]) != rank) continue;
      seen = {std::min(seen.lowest, run[input][position]),
              std::max(seen.highest, run[input][position])};
    }
    dimensions.push_back({name, seen, isBatch, isImage && !isBatch, isImage && isBatch});
  }
  return dimensions;
}

std::optional<ShapeBounds> OpenAxes::boundsOf(const ImportOptions& extents) const {
  ShapeBounds bounds;
  for (int input = 0; input < count(inputs_); ++input)
    bounds.inputs.emplace_back(rankOf(input, extents), Interval{0, INT64_MAX});
  std::set<std::string> used;
  for (const auto& [input, position, name] : axesUnder(extents)) {
    Interval& range = bounds.inputs[input][position];
    if (extents.dimensions.contains(name)) range = extents.dimensions.at(*used.insert(name).first);
    const auto shape = extents.shapes.find(inputs_[input].name);
    if (shape != extents.shapes.end() && position < count(shape->second))
      range = {shape->second[position], shape->second[position]};
  }
  const auto isInput = [&](const auto& shape) {
    return std::ranges::count(inputs_, shape.first, &Declaration::Port::name) > 0;
  };
  const bool isOwn = used.size() == extents.dimensions.size() &&
                     std::ranges::all_of(extents.shapes, isInput) &&
                     (empty() || !used.empty() || !extents.shapes.empty());
  return isOwn ? std::optional(bounds) : std::nullopt;
}

}  // namespace hone
