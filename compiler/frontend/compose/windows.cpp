#include "compiler/frontend/compose/windows.h"

#include "compiler/support/error.h"

namespace hone {
namespace {

void check(std::string_view name, const Shape& list, int length, int64_t least) {
  const auto valid = [&](int64_t value) { return value >= least && value < (1 << 30); };
  require(count(list) == length && std::ranges::all_of(list, valid),
          "{} is {}, but needs {} values of {} or more", name, print(list), length, least);
}

/// Cuts `axis` into `extent / inner` and `inner`.
Value splitAxis(const Value& x, int axis, int64_t inner) {
  Shape shape = x.shape();
  shape[axis] /= inner;
  shape.insert(shape.begin() + axis + 1, inner);
  return x.reshape(shape);
}

Value joinAxes(const Value& x, int axis) {
  Shape shape = x.shape();
  shape[axis] *= shape[axis + 1];
  shape.erase(shape.begin() + axis + 1);
  return x.reshape(shape);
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

void Window::padToSame(const Shape& extents, bool moreAtEnd) {
  for (int axis = 0; axis < rank(); ++axis) {
    const int64_t reach = (ceilDiv(extents[axis], strides[axis]) - 1) * strides[axis] + span(axis);
    setPadding(axis, std::max<int64_t>(reach - extents[axis], 0), moreAtEnd);
  }
}

Attrs Window::convAttrs(int64_t groups) const {
  return {{"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"groups", {groups}}};
}

Attrs Window::poolAttrs() const {
  return {{"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"window", size}};
}

Shape spatialShape(const Value& x) {
  require(x.rank() >= 3, "the input needs a batch, a channel and a spatial axis, but has {} axes",
          x.rank());
  return {x.shape().begin() + 1, x.shape().end() - 1};
}

Value windowSizes(const Value& x, Window window, const Shape& counted, DType dtype) {
  if (window.pads == counted) {
    checkShape(window.size);
    return x.builder().scalar(dtype, static_cast<double>(elementCount(window.size)));
  }
  Shape shape = x.shape();
  shape.front() = shape.back() = 1;
  for (int i = 0; i < count(counted); ++i) {
    shape[1 + i % window.rank()] += counted[i];
    window.pads[i] -= counted[i];
  }
  return x.builder().scalar(dtype, 1).broadcast(shape).op("sum_pool", {}, window.poolAttrs());
}

Value convTranspose(const Value& x, Value weights, const Window& window, int64_t groups,
                    const Shape& extents,
                    const std::function<Value(const Value&, const Attrs&)>& convolve) {
  const int spatial = window.rank();
  const int64_t filters = weights.extent(-1);
  require(groups > 0 && filters > 0 && filters % groups == 0, "{} filters do not form {} groups",
          filters, groups);
  checkShape(extents);
  const Value zero = weights.like(0);
  Window dense(x, Shape(spatial, 1), Shape(spatial, 1), Shape(spatial, 1), Shape(2 * spatial, 0));
  Shape crops;
  // Output `q * stride + phase` sums `x[q - tap] * weights[tap * stride + phase]`.
  weights = splitAxis(weights, spatial + 1, filters / groups);
  for (int axis = 0; axis < spatial; ++axis) {
    const int64_t stride = window.strides[axis];
    weights =
        joinAxes(weights.unsqueeze(axis + 1).pad(axis + 1, 0, window.dilations[axis] - 1, zero),
                 axis)
            .slice(axis, 0, window.span(axis));
    const int64_t taps = ceilDiv(window.span(axis), stride);
    weights = splitAxis(weights.pad(axis, 0, taps * stride - window.span(axis), zero), axis, stride)
                  .reversed(axis)
                  .moveAxis(axis + 1, -2);
    const int64_t first = std::min(floorDiv(window.pads[axis], stride), taps - 1);
    const int64_t end = ceilDiv(window.pads[axis] + extents[axis], stride);
    dense.pads[axis] = taps - 1 - first;
    dense.pads[spatial + axis] =
        std::max<int64_t>(std::max(end, first + 1) - x.extent(axis + 1), 0);
    crops.push_back(window.pads[axis] - first * stride);
  }
  Shape shape(weights.shape().begin(), weights.shape().begin() + spatial + 1);
  shape.push_back(-1);
  Value result = convolve(weights.reshape(shape), dense.convAttrs(groups));

  shape = result.shape();
  shape.back() = groups;
  shape.insert(shape.end(), window.strides.begin(), window.strides.end());
  shape.push_back(filters / groups);
  Shape order{0};
  Shape joined{x.extent(0)};
  for (int axis = 0; axis < spatial; ++axis) {
    order.insert(order.end(), {1 + axis, spatial + 2 + axis});
    joined.push_back(shape[1 + axis] * window.strides[axis]);
  }
  order.insert(order.end(), {spatial + 1, 2 * spatial + 2});
  joined.push_back(filters);
  result = result.reshape(shape).transpose(order).reshape(joined);
  for (int axis = 0; axis < spatial; ++axis)
    result = result.slice(axis + 1, crops[axis], extents[axis]);
  return result;
}

}  // namespace hone
