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
      pads(std::move(pads)) {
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
    require(!total.varies(),
            "its padding depends on the remainder of {} by the stride; give that dimension one "
            "value, or export the model with explicit padding",
            print(extents[axis]));
    setPadding(axis, std::max<int64_t>(total.constant(), 0), moreAtEnd);
  }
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

Value windowSizes(const Value& x, Window window, const Shape& counted, DType dtype) {
  if (window.pads == counted) {
    checkShape(window.size);
    return x.builder().scalar(dtype, static_cast<double>(elementCount(window.size)));
  }
  Dims shape = x.dims();
  shape.front() = shape.back() = 1;
  for (int i = 0; i < count(counted); ++i) {
    Dim& extent = shape[1 + i % window.rank()];
    extent = extent + counted[i];
    window.pads[i] -= counted[i];
  }
  return x.builder().scalar(dtype, 1).broadcast(shape).op("sum_pool", {}, window.poolAttrs());
}

}  // namespace hone
