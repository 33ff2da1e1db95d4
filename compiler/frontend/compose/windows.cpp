#include "compiler/frontend/compose/windows.h"

#include "compiler/support/error.h"

namespace hone {
namespace {

void check(std::string_view name, const Shape& list, int length, int64_t least) {
  const auto valid = [&](int64_t value) { return value >= least && value < (1 << 30); };
  require(count(list) == length && std::ranges::all_of(list, valid),
          "{} is {}, but needs {} values of {} or more", name, print(list), length, least);
}

}  // namespace

Window::Window(const Value& x, Shape size, Shape strides, Shape dilations, Shape pads)
    : size(std::move(size)),
      strides(std::move(strides)),
      dilations(std::move(dilations)),
      pads(std::move(pads)),
      margins(this->pads.size()) {
  const int spatial = count(spatialShape(x));
  check("the window", this->size, spatial, 1);
  check("strides", this->strides, spatial, 1);
  check("dilations", this->dilations, spatial, 1);
  check("pads", this->pads, 2 * spatial, 0);
}

void Window::setPadding(int axis, int64_t total, bool moreAtEnd) {
  pads[axis] = moreAtEnd ? floorDiv(total, 2) : total - floorDiv(total, 2);
  pads[rank() + axis] = total - pads[axis];
}

void Window::padToSame(const Dims& extents, bool moreAtEnd) {
  for (int axis = 0; axis < rank(); ++axis) {
    const Dim reach = (ceilDiv(extents[axis], strides[axis]) - 1) * strides[axis] + span(axis);
    const Dim total = reach - extents[axis];
    if (!total.varies() || span(axis) == 1) {
      setPadding(axis, total.varies() ? 0 : std::max<int64_t>(total.constant(), 0), moreAtEnd);
      continue;
    }
    // It depends on the remainder by the stride.
    const Dim both = span(axis) >= strides[axis] ? total : maxOf(total, 0);
    setPadding(axis, 0, moreAtEnd);
    margins[axis] = moreAtEnd ? floorDiv(both, 2) : ceilDiv(both, 2);
    margins[rank() + axis] = both - margins[axis];
  }
}

Value Window::withMargins(const Value& x, const Value& fill) const {
  Value padded = x;
  for (int axis = 0; margins.varies() && axis < rank(); ++axis)
    padded = padded.pad(axis + 1, margins[axis], margins[rank() + axis], fill.reshape({}));
  return padded;
}

Value Window::sums(const Value& x) const {
  return withMargins(x, x.like(0)).op("sum_pool", {}, poolAttrs());
}

Value Window::maxima(const Value& x) const {
  const Value lowest = isFloat(x.dtype())
                           ? x.like(-HUGE_VAL)
                           : x.builder().integers({lowestInteger(x.dtype())}, x.dtype());
  return withMargins(x, lowest).op("max_pool", {}, poolAttrs());
}

Attrs Window::convAttrs(int64_t groups) const {
  return {{"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"groups", {groups}}};
}

Attrs Window::poolAttrs() const {
  return {{"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"window", size}};
}

Dims spatialShape(const Value& x) {
  require(x.rank() >= 3, "the input needs a batch, a channel and a spatial axis, but has {} axes",
          x.rank());
  const Dims shape = x.dims();
  return {shape.begin() + 1, shape.end() - 1};
}

Value windowSizes(const Value& x, Window window, const Window* counted, DType dtype) {
  Dims shape = x.dims();
  shape.front() = shape.back() = 1;
  for (int i = 0; counted != nullptr && i < count(window.pads); ++i) {
    Dim& extent = shape[1 + i % window.rank()];
    extent = extent + counted->pads[i] + counted->margins[i];
    window.pads[i] -= counted->pads[i];
    window.margins[i] = window.margins[i] - counted->margins[i];
  }
  if (window.pads == Shape(window.pads.size()) && !window.margins.varies()) {
    checkShape(window.size);
    return x.builder().scalar(dtype, static_cast<double>(elementCount(window.size)));
  }
  return window.sums(x.builder().scalar(dtype, 1).broadcast(shape));
}

}  // namespace hone
