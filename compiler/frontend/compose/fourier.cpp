#include "compiler/frontend/compose/fourier.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "compiler/support/error.h"

namespace hone {
namespace {

/// A pass of the routine costs its radix for each point, so larger primes go by a convolution.
constexpr int64_t kLargestRadix = 31;
constexpr int64_t kLongestTransform = int64_t{1} << 23;

bool hasSmallFactors(int64_t length) {
  for (int64_t factor = 2; factor <= kLargestRadix; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

/// `exp(-2 pi i turnOf(k) / period)` for each k below `length`.
Value rotations(Builder& builder, int64_t length, int64_t period,
                const std::function<int64_t(int64_t)>& turnOf) {
  std::vector<double> parts;
  for (int64_t k = 0; k < length; ++k) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(turnOf(k) % period) /
                         static_cast<double>(period);
    parts.insert(parts.end(), {std::cos(angle), std::sin(angle)});
  }
  return builder.constant(Tensor::ofReals({DType::Float64, {length, 2}}, parts));
}

Value complexProduct(const Value& a, const Value& b) {
  const Value byReal = a.slice(-1, 0, 1) * b;
  return a.extent(-1) == 1 ? byReal : byReal + a.slice(-1, 1, 1) * conjugate(b).reversed(-1);
}

/// Bluestein's form: a convolution with a chirp, whose length is a power of two.
Value byChirp(const Value& signal, int64_t kept) {
  const int64_t length = signal.extent(-2);
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  const Value chirp =
      rotations(signal.builder(), length, 2 * length, [](int64_t k) { return k * k; });
  const Value filter = conjugate(concat(
      {withLength(chirp, 0, padded - length + 1), chirp.slice(0, 1, length - 1).reversed(0)}, 0));
  const Value chirped = withLength(complexProduct(signal.cast(DType::Float64), chirp), -2, padded);
  const Value filtered = inverseFourierTransform(
      complexProduct(fourierTransform(chirped, padded), fourierTransform(filter, padded)));
  return complexProduct(filtered.slice(-2, 0, kept), chirp.slice(0, 0, kept)).cast(signal.dtype());
}

}  // namespace

Value fourierTransform(const Value& signal, int64_t kept) {
  const int64_t length = signal.extent(-2);
  require(length > 0 && length <= kLongestTransform, "a transform has from 1 to {} points, not {}",
          kLongestTransform, length);
  require(signal.dim(-1) == 1 || signal.dim(-1) == 2,
          "the last axis of a signal holds 1 or 2 parts, not {}", print(signal.dim(-1)));
  if (!hasSmallFactors(length)) return byChirp(signal, kept);
  Dims shape = signal.dims();
  shape.resize(shape.size() - 2);
  const Value roots = rotations(signal.builder(), length, length, [](int64_t k) { return k; });
  const Value rows = signal.reshape({shape.product(), length, signal.dim(-1)});
  shape.insert(shape.end(), {kept, 2});
  return rows.routine("fourier", {roots}, {{"kept", {kept}}}).reshape(shape);
}

Value inverseFourierTransform(const Value& spectrum) {
  const int64_t length = spectrum.extent(-2);
  return conjugate(fourierTransform(conjugate(spectrum), length)) / static_cast<double>(length);
}

Value conjugate(const Value& z) {
  return z.extent(-1) == 1 ? z : z * z.builder().integers({1, -1}).cast(z.dtype());
}

Value withLength(const Value& x, int64_t axis, int64_t length) {
  const Dim kept = minOf(x.dim(axis), length);
  return x.sliceWithin(axis, 0, kept).pad(axis, 0, length - kept, x.like(0));
}

}  // namespace hone
