#include "compiler/frontend/compose/random.h"

#include <bit>
#include <numbers>

#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/ordering.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// The last step of MurmurHash3, after which each bit of a uint32 depends on all others.
Value scrambled(Value bits) {
  const auto folded = [&](double by) {
    return binary("xor", bits, binary("shift_right", bits, by));
  };
  bits = folded(16) * 0x85ebca6b;
  bits = folded(13) * 0xc2b2ae35;
  return folded(16);
}

/// A uint32 that differs for each call, each run and each trip of a loop.
Value keyFor(Builder& builder, const Seed& seed) {
  if (!builder.runs)
    builder.runs = builder[builder.graph.addInput(kRunCountState, {DType::UInt32, {}})];
  const std::string hash = stableHash(fmt::format("{} {}", seed.value_or(""), builder.draws++));
  constexpr int kDigits = 8;
  const auto own = static_cast<double>(std::stoul(hash.substr(0, kDigits), nullptr, 16));
  Value key = scrambled(builder.runs + own);
  if (!seed) {
    if (!builder.seed)
      builder.seed = builder[builder.graph.addInput(kSeedState, {DType::UInt32, {2}})];
    // A number takes two keys, and so both halves.
    key = scrambled(key + builder.seed.slice(0, builder.draws % 2, 1).reshape({}));
  }
  for (const Value& trip : builder.trips) key = scrambled(key + trip.cast(DType::UInt32));
  return key;
}

}  // namespace

Value randomUniform(Builder& builder, const Dims& shape, const Seed& seed) {
  constexpr int kSpareBits = 8;
  const Value counts =
      keyFor(builder, seed)
          .cast(DType::Int64)
          .op("iota", {}, Attrs().set("shape", {shape.product()}).set("start", {0}));
  const Value bits =
      scrambled(binary("xor", scrambled(counts.cast(DType::UInt32)), keyFor(builder, seed)));
  const Value whole = binary("shift_right", bits, kSpareBits).cast(DType::Int32);
  return (whole.cast(DType::Float32) * 0x1p-24).reshape(shape);
}

/// By the transform of Box and Muller.
Value randomNormal(Builder& builder, const Dims& shape, const Seed& seed) {
  const Value radius = ((1 - randomUniform(builder, shape, seed)).op("log") * -2).op("sqrt");
  return radius * (randomUniform(builder, shape, seed) * (2 * std::numbers::pi)).op("cos");
}

Value randomClasses(const Value& logits, const Dim& draws, const Seed& seed) {
  // Rounded sums could rise at a class that has no chance, so these are whole numbers.
  const Value shares = (softmax(logits.cast(DType::Float32), {1}) * 0x1p40).op("floor");
  const Value sums = cumulative(shares.cast(DType::Float64), "add", 1, false, false);
  const Value marks =
      randomUniform(logits.builder(), {logits.dim(0), draws}, seed).cast(DType::Float64) *
      sums.slice(1, logits.dim(1) - 1, 1);
  // A binary search for the first sum above each mark.
  Value passed = logits.builder().extent(0).broadcast(marks.dims());
  for (auto step = std::bit_floor(static_cast<uint64_t>(logits.dim(1).capacity())); step > 0;
       step /= 2) {
    const Value further =
        minimum(passed + static_cast<double>(step), logits.builder().extent(logits.dim(1) - 1));
    const Value sum = sums.op("gather_elements", {further - 1}, {{"axis", {1}}});
    passed = select(lessEqual(sum, marks), further, passed);
  }
  return passed;
}

void addRandomStates(Builder& builder, std::vector<State>& states) {
  const std::vector<NodeId> inputs = builder.graph.inputs();
  const auto add = [&](const Value& input, const Value& next, hone_state_role role) {
    states.push_back({static_cast<int>(std::ranges::find(inputs, input.id()) - inputs.begin()),
                      count(builder.graph.outputs()),
                      {},
                      role});
    builder.graph.addOutput(input.node().name, next.id());
  };
  if (builder.runs) add(builder.runs, builder.runs + 1, HONE_RUN_COUNT);
  if (builder.seed) add(builder.seed, builder.seed, HONE_SEED);
}

}  // namespace hone
