#include "tests/support/sequence_models.h"

#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/ordering.h"
#include "compiler/frontend/compose/shapes.h"
#include "compiler/support/random.h"

namespace hone::test {
namespace {

class SequenceLayers {
 public:
  SequenceLayers(Builder& builder, uint64_t seed) : builder_(builder), random_(seed) {}

  Value model(const Dim& batch, const Dim& length, const Dim& other) {
    const int64_t channels = width();
    Value x = input("x", {batch, length, channels});
    other_ = input("other", {batch, other, channels});
    using Layer = Value (SequenceLayers::*)(const Value&);
    const std::vector<Layer> layers{
        &SequenceLayers::dense,   &SequenceLayers::attention, &SequenceLayers::window,
        &SequenceLayers::image,   &SequenceLayers::overTime,  &SequenceLayers::joined,
        &SequenceLayers::shifted, &SequenceLayers::positions, &SequenceLayers::inBytes};
    for (int64_t left = random_.pick<int64_t>({1, 2, 3}); left > 0; --left)
      x = (this->*random_.pick(layers))(x);
    return x;
  }

 private:
  int64_t width() { return random_.pick<int64_t>({3, 8, 16, 20, 48}); }

  Value input(const std::string& name, const Dims& dims) {
    return builder_[builder_.graph.addInput(name, TensorType::of(DType::Float32, dims))];
  }

  Value weights(const Shape& shape, DType dtype = DType::Float32) {
    const Value values = builder_.constant(Tensor::random({dtype, shape}, random_));
    return isFloat(dtype) ? values * 0.3 : values;
  }

  Value project(const Value& x, int64_t columns) {
    return x.op("matmul", {weights({x.extent(-1), columns})});
  }

  Value dense(const Value& x) {
    const int64_t columns = width();
    const Value y = project(x, columns).op("gelu");
    return random_.chance(0.5) ? standardize(y, {-1}, 1e-2) : y;
  }

  Value attention(const Value& x) {
    const int64_t heads = random_.pick<int64_t>({1, 3});
    const int64_t depth = random_.pick<int64_t>({4, 16});
    const Value source = random_.chance(0.5) ? x : other_;
    const auto byHeads = [&](const Value& from) {
      return project(from, heads * depth)
          .reshape({from.dim(0), from.dim(1), heads, depth})
          .moveAxis(2, 1);
    };
    const Value query = byHeads(x);
    Value scores = query.op("matmul", {byHeads(source).moveAxis(2, 3)});
    if (random_.chance(0.5))
      scores = select(lessEqual(builder_.iota(source.dim(1)), builder_.iota(x.dim(1)).unsqueeze(1)),
                      scores, -1e4);
    const Value mixed = softmax(scores, {-1}).op("matmul", {byHeads(source)});
    return project(mixed.moveAxis(1, 2).reshape({x.dim(0), x.dim(1), heads * depth}), 8);
  }

  Value window(const Value& x) {
    const int64_t size = random_.pick<int64_t>({1, 3, 5, 9});
    Attrs attrs{{"strides", {random_.pick<int64_t>({1, 1, 2, 3})}},
                {"dilations", {1}},
                {"pads", {size / 2, random_.pick<int64_t>({0, size / 2})}}};
    if (random_.chance(0.3))
      return x.op(random_.chance(0.5) ? "max_pool" : "sum_pool", {}, attrs.set("window", {size}));
    const int64_t channels = x.extent(-1);
    const int64_t groups = random_.chance(0.3) ? channels : 1;
    const int64_t filters = groups > 1 ? channels : width();
    return x.op("conv", {weights({size, channels / groups, filters})},
                attrs.set("groups", {groups}));
  }

  /// A 3x3 convolution, with the positions as a batch of images, or as their rows.
  Value image(const Value& x) {
    constexpr int64_t kSide = 4;
    constexpr int64_t kChannels = 16;
    const bool areImages = random_.chance(0.5);
    const int64_t pixels = areImages ? kSide * kSide : kSide;
    const Dims shape = areImages ? Dims{x.dim(0) * x.dim(1), kSide, kSide, kChannels}
                                 : Dims{x.dim(0), x.dim(1), kSide, kChannels};
    const Attrs attrs{
        {"strides", {1, 1}}, {"dilations", {1, 1}}, {"pads", {1, 1, 1, 1}}, {"groups", {1}}};
    const Value images = project(x, pixels * kChannels).reshape(shape);
    const Value y = images.op("conv", {weights({3, 3, kChannels, kChannels})}, attrs).op("tanh");
    return y.reshape({x.dim(0), x.dim(1), pixels, kChannels}).reduce("reduce_mean", {2}, false);
  }

  Value overTime(const Value& x) {
    const bool isLast = random_.chance(0.5);
    const int64_t axis = isLast ? 2 : 1;
    const Value rows = x.moveAxis(1, axis).op("tanh");
    const Values results{softmax(rows, {axis}), standardize(rows, {axis}, 1e-2),
                         rows - rows.reduce("reduce_max", {axis}),
                         rows * rows.reduce("reduce_mean", {axis}),
                         cumulative(rows, "add", axis, false, false)};
    return random_.pick(results).moveAxis(axis, 1);
  }

  Value joined(const Value& x) {
    const Value more = project(other_, x.extent(-1));
    if (random_.chance(0.5)) return concat({more, x}, 1);
    return concat({x.moveAxis(1, 2), more.moveAxis(1, 2)}, 2).op("tanh").moveAxis(2, 1);
  }

  Value shifted(const Value& x) {
    const int64_t by = random_.pick<int64_t>({1, 2, 5});
    const Values results{
        sliceRange(x, 1, by, INT64_MAX, 1),       sliceRange(x, 1, -by, INT64_MAX, 1),
        sliceRange(x, 1, 0, other_.dim(1), by),   sliceRange(x, 1, -1, INT64_MIN, -by),
        x.pad(1, by, other_.dim(1), x.like(0.5)), x.stretch(1, by)};
    return random_.pick(results);
  }

  Value positions(const Value& x) {
    const Value backwards = -1 - builder_.iota(x.dim(1));
    const Value ramp = builder_.iota(x.dim(1), DType::Float32).unsqueeze(1) /
                       (builder_.extent(x.dim(1), DType::Float32) + 1);
    return x.gather(1, backwards) + ramp;
  }

  /// The bytes come from positions, since rounding computed floats could fall either way.
  Value inBytes(const Value& x) {
    const int64_t depth = width();
    const Value rows = builder_.iota(x.dim(1)).unsqueeze(1) * builder_.iota(depth);
    const Value bytes = binary("rem", rows, 200).cast(DType::UInt8);
    return x +
           bytes.op("matmul", {weights({depth, x.extent(-1)}, DType::Int8)}).cast(DType::Float32) *
               1e-5;
  }

  Builder& builder_;
  Random random_;
  Value other_;
};

}  // namespace

IrModule randomSequenceModel(uint64_t seed, const Dim& batch, const Dim& length, const Dim& other) {
  IrModule module;
  Builder builder(module.graph);
  module.graph.addOutput("y", SequenceLayers(builder, seed).model(batch, length, other).id());
  module.graph = removeDeadNodes(module.graph);
  module.ranges.requirements = builder.ranges.requirements;
  std::vector<Symbol> symbols;
  for (const Dim& dim : {batch, length, other}) dim.collect(symbols);
  for (const Symbol& symbol : symbols)
    module.ranges.dimensions.push_back({print(Dim(symbol)), symbol});
  return module;
}

}  // namespace hone::test
