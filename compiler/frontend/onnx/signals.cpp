// Fourier transforms, and the windows and filters that go with them.

#include <cmath>
#include <numbers>

#include "compiler/frontend/compose/fourier.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

/// The real signal of `length` whose first bins are `half`.
Value fromHalfSpectrum(const Value& half, int64_t length) {
  const int64_t bins = length / 2 + 1;
  const Value first = withLength(half, -2, bins);
  const Value mirrored = conjugate(first.slice(-2, bins > 1 ? 1 : 0, length - bins).reversed(-2));
  return inverseFourierTransform(concat({first, mirrored}, -2)).slice(-1, 0, 1);
}

Value convertDft(OnnxNode& node) {
  const int64_t stated = node.opset < 20 ? node.integer("axis", 1)
                         : node.has(2)   ? node.constantInteger(2)
                                         : -2;
  const int64_t axis = normalizeAxis(stated, node[0].rank());
  require(axis + 1 < node[0].rank(), "the last axis holds the parts of a number, and no signal");
  const Value signal = node[0].moveAxis(axis, -2);
  const bool isInverse = node.flag("inverse");
  const bool isHalved = node.flag("onesided");
  int64_t length = node.has(1) ? node.constantInteger(1) : signal.extent(-2);
  if (isInverse && isHalved && !node.has(1)) length = 2 * (length - 1);
  require(length > 0 && length <= kMaxElements, "a length of {} is out of range", length);
  if (isInverse && isHalved) return fromHalfSpectrum(signal, length).moveAxis(-2, axis);
  const Value whole = withLength(signal, -2, length);
  return (isInverse ? inverseFourierTransform(whole)
                    : fourierTransform(whole, isHalved ? length / 2 + 1 : length))
      .moveAxis(-2, axis);
}

Value convertStft(OnnxNode& node) {
  const Value signal = node[0].rank() == 2 ? node[0].unsqueeze(2) : node[0];
  require(signal.rank() == 3, "a signal has 3 axes, not {}", signal.rank());
  const int64_t hop = node.constantInteger(1);
  const bool hasWindow = node.has(2);
  const int64_t length = node.has(3) ? node.constantInteger(3)
                         : hasWindow ? node[2].elements()
                                     : signal.extent(1);
  require(hop > 0 && hop <= kMaxElements && length > 0 && length <= signal.dim(1).capacity(),
          "frames of {} in steps of {} do not fit a signal of {}", length, hop,
          print(signal.dim(1)));
  Builder& builder = node.builder;
  builder.requireAtMost(length, signal.dim(1));
  const Dim frames = floorDiv(signal.dim(1) - length, hop) + 1;
  // Slices of the signal in rows of one hop are views, where a gather would need a table.
  const int64_t hops = ceilDiv(length, hop);
  Value framed;
  if (constexpr int64_t kMostViews = 32; hops <= kMostViews) {
    const Dim rows = frames + (hops - 1);
    const Value whole = signal.pad(1, 0, hop, signal.like(0)).sliceWithin(1, 0, rows * hop);
    const Value grid = whole.reshape({signal.dim(0), rows, hop, signal.dim(2)});
    Values parts;
    for (int64_t i = 0; i < hops; ++i)
      parts.push_back(grid.sliceWithin(1, i, frames).slice(2, 0, std::min(hop, length - i * hop)));
    framed = concat(parts, 2);
  } else {
    framed = signal.gather(
        1, builder.iota(frames).unsqueeze(1) * static_cast<double>(hop) + builder.iota(length));
  }
  if (hasWindow) framed = framed * node[2].reshape({length, 1});
  return fourierTransform(framed, node.flag("onesided", true) ? length / 2 + 1 : length);
}

Value asOutputType(OnnxNode& node, const Shape& shape, const std::vector<double>& values) {
  node.isHalf = false;
  return node.builder.constant(Tensor::ofReals({DType::Float64, shape}, values))
      .cast(onnxDType(node.integer("output_datatype", 1)));
}

int64_t tableLength(const OnnxNode& node, int position) {
  const int64_t length = node.constantInteger(position);
  require(length >= 0 && length <= kMostNodes, "input {} is not from 0 to {}", position,
          kMostNodes);
  return length;
}

/// Each term weighs the cosine of that many periods.
OnnxConverter cosineWindow(const std::vector<double>& terms) {
  return [=](OnnxNode& node) {
    const int64_t size = tableLength(node, 0);
    const auto period = static_cast<double>(node.flag("periodic", true) ? size : size - 1);
    std::vector<double> window(size);
    for (int i = 0; i < size; ++i) {
      for (int term = 0; term < count(terms); ++term)
        window[i] += terms[term] * std::cos(2 * std::numbers::pi * term * i / period);
    }
    return asOutputType(node, {size}, window);
  };
}

/// Each band is a triangle from the bin of the band before to that of the next.
Value convertMelWeights(OnnxNode& node) {
  const int64_t bands = tableLength(node, 0);
  const int64_t length = tableLength(node, 1);
  const int64_t bins = length / 2 + 1;
  require(bins * bands <= kMostGeneratedElements, "the matrix exceeds the limit of {} elements",
          kMostGeneratedElements);
  const auto melAt = [&](int position) {
    require(node[position].isSingle(), "input {} must be one number", position);
    return std::log10(1 + node.constant(position).real(0) / 700);
  };
  const double step = (melAt(4) - melAt(3)) / static_cast<double>(bands + 2);
  const auto rate = static_cast<double>(node.constantInteger(2));
  std::vector<double> edges;
  for (int edge = 0; edge < bands + 2; ++edge) {
    const double hertz = 700 * (std::pow(10, melAt(3) + edge * step) - 1);
    edges.push_back(std::floor(static_cast<double>(length + 1) * hertz / rate));
  }
  std::vector<double> weights;
  for (int bin = 0; bin < bins; ++bin) {
    for (int band = 0; band < bands; ++band) {
      const double peak = edges[band + 1];
      const double foot = edges[bin < peak ? band : band + 2];
      const double slope = foot == peak ? 0 : (bin - foot) / (peak - foot);
      weights.push_back(bin == peak ? 1 : std::max(slope, 0.0));
    }
  }
  return asOutputType(node, {bins, bands}, weights);
}

}  // namespace

OnnxConverters onnxSignalConverters() {
  return {
      {"BlackmanWindow", cosineWindow({0.42, -0.5, 0.08})},
      {"DFT", convertDft},
      {"HammingWindow", cosineWindow({25.0 / 46, -21.0 / 46})},
      {"HannWindow", cosineWindow({0.5, -0.5})},
      {"MelWeightMatrix", convertMelWeights},
      {"STFT", convertStft},
  };
}

}  // namespace hone
