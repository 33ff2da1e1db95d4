#include "tuner/recipe/divergence.h"

#include <Eigen/Core>
#include <cmath>

namespace hone {
namespace {

Eigen::ArrayXf rowOf(const Tensor& logits, int64_t row) {
  const int64_t classes = logits.type().shape.back();
  Eigen::ArrayXf values(classes);
  withStorageType(logits.type().dtype, [&]<class T>(T) {
    const T* first = logits.data<T>() + row * classes;
    std::transform(first, first + classes, values.begin(),
                   [](T logit) { return static_cast<float>(static_cast<double>(logit)); });
  });
  return values;
}

/// Makes the largest 0, and returns its position. Nothing if the logits have no softmax.
std::optional<int64_t> normalize(Eigen::ArrayXf& logits) {
  // A masked class gets a chance that is too small to count, and no infinity.
  constexpr float kLeastLogit = -80;
  const float largest = logits.maxCoeff<Eigen::PropagateNaN>();
  if (!std::isfinite(largest)) return std::nullopt;
  logits = (logits - largest).max(kLeastLogit);
  return std::ranges::find(logits, 0.0F) - logits.begin();
}

}  // namespace

void Divergence::add(const Tensor& got, const Tensor& exact) {
  if (got.type() != exact.type()) return add({HUGE_VAL, 1});
  if (exact.type().elements() == 0) return;
  for (int64_t row = 0; row < exact.type().elements() / exact.type().shape.back(); ++row) {
    Eigen::ArrayXf wanted = rowOf(exact, row);
    Eigen::ArrayXf own = rowOf(got, row);
    const std::optional<int64_t> likeliest = normalize(wanted);
    if (!likeliest) continue;
    const std::optional<int64_t> ownLikeliest = normalize(own);
    const Eigen::ArrayXf weights = wanted.exp();
    const Eigen::ArrayXf ownWeights = own.exp();
    const double total = weights.cast<double>().sum();
    const double nats = (weights * (wanted - own)).cast<double>().sum() / total +
                        std::log(ownWeights.cast<double>().sum() / total);
    add({ownLikeliest ? std::max(nats, 0.0) : HUGE_VAL, 1, ownLikeliest == likeliest ? 1 : 0});
  }
}

void Divergence::add(const Divergence& other) {
  sum += other.sum;
  rows += other.rows;
  agreeing += other.agreeing;
}

}  // namespace hone
