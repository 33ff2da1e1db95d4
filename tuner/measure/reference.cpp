#include "tuner/measure/reference.h"

#include <cmath>

#include "compiler/loops/interpreter.h"
#include "compiler/ops/precision.h"
#include "compiler/schedule/stored_constants.h"
#include "compiler/support/random.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// Of an element's size plus the tensor's typical one. Reordered sums and Winograd F(4,3) stay well
/// inside it; one term missing from a sum of thousands does not.
constexpr double kTolerance = 3e-4;
constexpr double kCoarseTolerance = 2e-3;
/// A run of 32 additions in float16 errs by about a tenth of this.
constexpr double kToleranceOfHalves = 1e-2;

constexpr int kMostCalmings = 4;
constexpr double kShrinkPerCalming = 16;

/// Narrow operands that are rounded from floats do not count, since their scales follow their
/// values.
bool isQuantized(const Program& program) {
  return std::ranges::any_of(program.ancestors(program.output()), [&](int id) {
    const Stage& stage = program[id];
    return isNarrowInteger(stage.type.dtype) && !isNarrowed(stage);
  });
}

/// An operand at the edge of a step may round either way, and move its sums by that step.
double toleranceFor(const Program& program) {
  const auto sumsHalves = [&](int id) {
    return program[id].isComputed() && uses(program[id].body, ScalarOp::FromHalf);
  };
  if (std::ranges::any_of(program.ancestors(program.output()), sumsHalves))
    return kToleranceOfHalves;
  const bool isCoarse =
      program[program.output()].type.dtype == DType::Float16 || isNarrowed(program);
  return isCoarse ? kCoarseTolerance : kTolerance;
}

std::string_view bytesAt(const Tensor& tensor, int64_t element) {
  const int size = info(tensor.type().dtype).bytes;
  return {tensor.data<char>() + element * size, static_cast<size_t>(size)};
}

Tensor scaled(const Tensor& tensor, double factor) {
  if (factor == 1 || !isFloat(tensor.type().dtype)) return tensor;
  std::vector<double> values = tensor.reals();
  for (double& value : values) value *= factor;
  return Tensor::ofReals(tensor.type(), values);
}

Tensor inverted(const Tensor& tensor) {
  Tensor result(tensor.type());
  std::ranges::transform(tensor.bytes(), result.data<char>(),
                         [](char byte) { return static_cast<char>(~byte); });
  return result;
}

}  // namespace

std::vector<Tensor> constantsThatMatter(const Program& program, std::vector<Tensor> constants) {
  constants.resize(program.operands().size());
  if (isQuantized(program)) return constants;
  for (Tensor& constant : constants) {
    if (isFloat(constant.type().dtype)) constant = {};
  }
  return constants;
}

Reference::Reference(const Program& program, std::string key, uint64_t seed,
                     ReferenceOptions options)
    : program_(program),
      narrowRows_(narrowRowsOf(program_, program_.output())),
      tiles_(program_, narrowRows_ ? narrowRows_->length() : 1),
      tolerance_(toleranceFor(program_)),
      key_(std::move(key)),
      seed_(seed),
      options_(std::move(options)) {
  options_.constants = constantsThatMatter(program, std::move(options_.constants));
  drawOperands();
}

void Reference::drawOperands() {
  // NaNs would hide errors, so a program with a root in it gets positive operands.
  for (const double lowest : {-1.0, 0.25}) {
    Random random(seed_);
    operands_.clear();
    for (const int id : program_.operands()) {
      const Tensor& constant = options_.constants[operands_.size()];
      const auto draw = [&](const TensorType& type) {
        return scaled(Tensor::random(type, random, lowest),
                      std::pow(kShrinkPerCalming, -calmings_));
      };
      const TensorType& type = program_[id].type;
      const std::optional<NarrowRows> rows = narrowRowsOf(program_, id);
      operands_.push_back(constant.defined() ? constant
                          : rows             ? rows->narrowed(draw(rows->widened(type)))
                                             : draw(type));
    }
    interpretInAdvance();
    double sum = 0;
    int64_t known = 0;
    int64_t finite = 0;
    for (int64_t tile = 0; tile < tiles_.size(); ++tile) {
      for (int64_t i = tiles_.firstElementOf(tile);
           isInterpreted_[tile] && i < tiles_.firstElementOf(tile + 1); ++i) {
        const double size = std::abs(valueAt(expected_, i));
        ++known;
        finite += std::isfinite(size) ? 1 : 0;
        sum += std::isfinite(size) ? size : 0;
      }
    }
    typicalSize_ = sum / static_cast<double>(std::max<int64_t>(finite, 1));
    if (finite == known) return;
  }
}

void Reference::interpretInAdvance() {
  const double work = workOf(program_);
  awaitsStandIn_ = work > options_.mostWork && tiles_.size() > 2;
  isInterpreted_.assign(tiles_.size(), !awaitsStandIn_);
  if (!awaitsStandIn_) {
    expected_ = interpret(program_, operands_);
    return;
  }
  // Inverted, its zeros start the rest of an output as NaNs.
  expected_ = Tensor(program_[program_.output()].type);
  // The first and the last tile hold the padding and the tails.
  interpretTile(0);
  interpretTile(tiles_.size() - 1);
  Random random(seed_);
  const double tileWork = workOf(tiles_.programFor(0));
  for (int64_t drawn = 2; static_cast<double>(drawn) * tileWork < options_.mostWork; ++drawn)
    interpretTile(static_cast<int64_t>(random.next() % tiles_.size()));
}

void Reference::interpretTile(int64_t tile) {
  if (isInterpreted_[tile]) return;
  options_.beforeTile();
  const Tensor values = interpret(tiles_.programFor(tile), operands_);
  std::ranges::copy(values.bytes(), expected_.data<char>() + tiles_.firstElementOf(tile) *
                                                                 info(values.type().dtype).bytes);
  isInterpreted_[tile] = true;
}

bool Reference::calmOperands() {
  if (!isChaotic_ || calmings_ == kMostCalmings) return false;
  ++calmings_;
  key_ += "'";
  isChaotic_ = false;
  derived_.clear();
  ranges_.clear();
  drawOperands();
  return true;
}

Tensor Reference::valueOf(const Program& program, int stage, const std::string& key) {
  Tensor& value = derived_[key];
  if (!value.defined()) {
    std::vector<Tensor> values = bindOperands(program, operands_);
    evaluateStage(program, stage, values);
    value = values[stage];
  }
  return value;
}

std::vector<RunArgument> Reference::argumentsFor(const Candidate& candidate) {
  const auto program = std::make_shared<const Program>(candidate.schedule.program);
  std::vector<RunArgument> arguments;
  for (const int stage : candidate.kernel.arguments) {
    if (stage == program->output()) {
      arguments.push_back(
          {key_ + (awaitsStandIn_ ? " sampled" : ""), [this] { return inverted(expected_); }});
      continue;
    }
    const std::string valueKey = stableHash(print(*program, stage));
    const Layout layout = candidate.schedule.nests[stage].layout;
    arguments.push_back({fmt::format("{} {} {} {} {}", key_, valueKey, layout.block,
                                     layout.position, layout.padding),
                         [=, this] {
                           return storedForm(*program, stage, layout,
                                             valueOf(*program, stage, valueKey));
                         },
                         (*program)[stage].source != Stage::Source::Input});
  }
  return arguments;
}

double Reference::valueAt(const Tensor& output, int64_t element) const {
  return narrowRows_ ? narrowRows_->valueAt(output, element) : output.real(element);
}

bool Reference::isNear(const Tensor& output, int64_t element) const {
  if (!narrowRows_ && bytesAt(output, element) == bytesAt(expected_, element)) return true;
  if (!narrowRows_ && !isFloat(output.type().dtype)) return false;
  const double got = valueAt(output, element);
  const double want = valueAt(expected_, element);
  if (!std::isfinite(want)) return got == want || (std::isnan(got) && std::isnan(want));
  const double step = narrowRows_ ? narrowRows_->stepAt(expected_, element) : 0;
  return std::abs(got - want) <= step + tolerance_ * (std::abs(want) + typicalSize_);
}

bool Reference::isRight(const Tensor& output, int64_t element) {
  const int64_t tile = tiles_.tileOf(element);
  interpretTile(tile);
  if (isNear(output, element)) return true;
  if (!ranges_.contains(tile)) {
    options_.beforeTile();
    const RoundingRange& range =
        ranges_.try_emplace(tile, tiles_.programFor(tile), operands_, narrowRows_).first->second;
    isChaotic_ = isChaotic_ || range.isChaotic(typicalSize_);
  }
  const RoundingRange& range = ranges_.at(tile);
  const double got = valueAt(output, element);
  if (!isChaotic_) return range.admits(element - tiles_.firstElementOf(tile), got);
  // Until the operands are calmer, nothing passes. If they cannot be, anything of the right size
  // does.
  const bool isUnwritten =
      std::ranges::equal(bytesAt(output, element), bytesAt(expected_, element),
                         [](char a, char b) { return a == static_cast<char>(~b); });
  return calmings_ == kMostCalmings && !isUnwritten &&
         std::abs(got - valueAt(expected_, element)) <= 2 * range.widest();
}

std::string Reference::mismatch(std::string_view bytes) {
  if (bytes == expected_.bytes() && !awaitsStandIn_) return "";
  if (bytes.size() != expected_.bytes().size())
    return "the output differs from the reference in size";
  const Tensor output(expected_.type(), bytes);
  for (int64_t tile = 0; tile < tiles_.size(); ++tile) {
    const bool isKnown = isInterpreted_[tile] || !awaitsStandIn_;
    const int64_t end = tiles_.firstElementOf(tile + 1);
    for (int64_t i = tiles_.firstElementOf(tile); i < end; ++i) {
      // Outside the sample, only a NaN is suspect: that is how an unwritten element looks.
      const bool passes = isKnown ? isNear(output, i) : !std::isnan(valueAt(output, i));
      if (!passes && !isRight(output, i))
        return fmt::format("element {} is {:g}, but the reference gives {:g}", i,
                           valueAt(output, i), valueAt(expected_, i));
    }
  }
  if (std::exchange(awaitsStandIn_, false)) takeStandIn(output);
  return "";
}

void Reference::takeStandIn(const Tensor& output) {
  const int size = info(output.type().dtype).bytes;
  for (int64_t tile = 0; tile < tiles_.size(); ++tile) {
    if (isInterpreted_[tile]) continue;
    const int64_t first = tiles_.firstElementOf(tile) * size;
    output.bytes().copy(expected_.data<char>() + first,
                        tiles_.firstElementOf(tile + 1) * size - first, first);
  }
}

}  // namespace hone
