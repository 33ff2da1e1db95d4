#include "compiler/support/relative_error.h"

#include <cmath>

namespace hone {

double relativeError(const Tensor& got, const Tensor& want) {
  double distance = 0;
  double size = 0;
  withStorageType(got.type().dtype, [&]<class T>(T) {
    for (int64_t i = 0, elements = want.type().elements(); i < elements; ++i) {
      const auto a = static_cast<double>(got.data<T>()[i]);
      const double b = want.real(i);
      const bool isSame = a == b || (std::isnan(a) && std::isnan(b));
      distance += isSame ? 0 : (a - b) * (a - b);
      size += std::isfinite(b) ? b * b : 0;
    }
  });
  if (distance == 0) return 0;
  return std::isnan(distance) ? HUGE_VAL : std::sqrt(distance / size);
}

}  // namespace hone
