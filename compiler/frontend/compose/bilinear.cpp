#include "compiler/frontend/compose/bilinear.h"

namespace hone {

Between pixelsAround(const Value& position, const Dim& extent) {
  const Value last = position.builder().extent(extent - 1, position.dtype());
  const Value lower = position.op("floor");
  Between between;
  for (const Value& pixel : {lower, lower + 1}) {
    const Value inside = clamp(pixel, 0.0, last);
    between.pixels.push_back(inside.cast(DType::Int64));
    between.weights.push_back(select(equal(pixel, inside), 1 - (position - pixel).op("abs"), 0.0));
  }
  return between;
}

Value sampleBilinear(const Value& image, const Value& which, const Between& rows,
                     const Between& columns, std::string_view op) {
  Builder& builder = image.builder();
  const Value pixels = image.reshape({-1, image.dim(3)});
  Value result;
  for (const int y : {0, 1}) {
    for (const int x : {0, 1}) {
      const Value row = which * builder.extent(image.dim(1)) + rows.pixels[y];
      const Value pixel = pixels.gather(0, row * builder.extent(image.dim(2)) + columns.pixels[x]);
      const Value weight = (rows.weights[y] * columns.weights[x]).unsqueeze(-1);
      // A pixel that does not count may be NaN.
      const Value term = select(equal(weight, 0.0), 0.0, pixel * weight);
      result = result ? binary(op, result, term) : term;
    }
  }
  return result;
}

}  // namespace hone
