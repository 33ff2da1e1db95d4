#include "tuner/measure/reference.h"

#include <cmath>
#include <cstring>
#include <set>

#include "compiler/loops/interpreter.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// Of an element's size plus the tensor's typical one. Reordered sums and Winograd F(4,3) stay well
/// inside it; one term missing from a sum of thousands does not.
constexpr double kTolerance = 3e-4;
constexpr double kHalfTolerance = 2e-3;
constexpr int64_t kElementsPerStep = 1000;

/// The mean magnitude of the finite elements, and how many there are.
std::pair<double, int64_t> finiteMagnitude(const Tensor& tensor) {
  const int64_t elements = tensor.type().elements();
  if (!isFloat(tensor.type().dtype)) return {0, elements};
  double sum = 0;
  int64_t finite = 0;
  for (int64_t i = 0; i < elements; ++i) {
    const double value = tensor.real(i);
    if (!std::isfinite(value)) continue;
    sum += std::abs(value);
    ++finite;
  }
  return {sum / static_cast<double>(std::max<int64_t>(finite, 1)), finite};
}

bool isQuantized(const Program& program) {
  return std::ranges::any_of(program.ancestors(program.output()),
                             [&](int id) { return isNarrowInteger(program[id].type.dtype); });
}

/// Whether `node` is a step function of a float, whose last bits depend on the schedule.
bool isStep(const ExprNode& node) {
  using enum ScalarOp;
  if (node.kind != ExprKind::Apply || !isFloat(node.args[0]->type)) return false;
  return node.op == Floor || node.op == RoundEven || node.op == RoundAway || node.op == Rem ||
         (node.op == Cast && !isFloat(node.type));
}

/// Moves every rounding in a program by one step.
class StepShifter {
 public:
  explicit StepShifter(double direction) : direction_(direction) {}

  /// Nothing if the program does not round.
  std::optional<Program> shift(Program program) {
    for (const int id : program.ancestors(program.output())) {
      if (program[id].isComputed()) program[id].body = shift(program[id].body);
    }
    return rounded_.empty() ? std::nullopt : std::optional(std::move(program));
  }

 private:
  Expr shift(const Expr& original) {
    if (const auto found = done_.find(original); found != done_.end()) return found->second;
    ExprNode node = *original;
    for (Expr& argument : node.args) argument = shift(argument);
    const bool followsRounding = std::ranges::any_of(
        original->args, [&](const Expr& arg) { return rounded_.contains(arg); });
    const bool moves = isStep(node) && !(node.op == ScalarOp::Cast && followsRounding);
    if (moves || followsRounding) rounded_.insert(original);
    if (moves && node.op != ScalarOp::Rem)
      node.args[0] = node.args[0] + literal(node.args[0]->type, direction_);
    Expr result = std::make_shared<const ExprNode>(node);
    if (moves && node.op == ScalarOp::Rem) result = result + node.args[1];
    return done_[original] = result;
  }

  double direction_;
  std::map<Expr, Expr> done_;
  std::set<Expr> rounded_;
};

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
                     const std::vector<Tensor>& constants)
    : program_(program), key_(std::move(key)) {
  const std::vector<Tensor> taken = constantsThatMatter(program, constants);
  // NaNs would hide errors, so a program with a root in it gets positive operands.
  for (const double lowest : {-1.0, 0.25}) {
    Random random(seed);
    operands_.clear();
    for (const int id : program.operands()) {
      const Tensor& constant = taken[operands_.size()];
      operands_.push_back(constant.defined() ? constant
                                             : Tensor::random(program[id].type, random, lowest));
    }
    expected_ = interpret(program, operands_);
    const auto [magnitude, finite] = finiteMagnitude(expected_);
    typicalSize_ = magnitude;
    if (finite == expected_.type().elements()) break;
  }
}

double Reference::largestStep() const {
  if (largestStep_) return *largestStep_;
  double largest = 0;
  for (const double direction : {-1, 1}) {
    const std::optional<Program> shifted = StepShifter(direction).shift(program_);
    if (!shifted) break;
    const Tensor moved = interpret(*shifted, operands_);
    for (int64_t i = 0; i < moved.type().elements(); ++i)
      largest = std::max(largest, std::abs(moved.real(i) - expected_.real(i)));
  }
  return largestStep_.emplace(largest);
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
      arguments.push_back({key_, [this] { return inverted(expected_); }});
      continue;
    }
    const std::string valueKey = stableHash(print(*program, stage));
    const Layout layout = candidate.schedule.plans[stage].layout;
    arguments.push_back({fmt::format("{} {} {} {} {}", key_, valueKey, layout.block,
                                     layout.position, layout.padding),
                         [=, this] { return layout.applyTo(valueOf(*program, stage, valueKey)); },
                         (*program)[stage].source != Stage::Source::Input});
  }
  return arguments;
}

std::string Reference::mismatch(std::string_view output) const {
  if (output == expected_.bytes()) return "";
  if (output.size() != expected_.bytes().size())
    return "the output differs from the reference in size";
  const Tensor result(expected_.type(), output);
  const DTypeInfo& type = info(expected_.type().dtype);
  const double tolerance = type.dtype == DType::Float16 ? kHalfTolerance : kTolerance;
  const int64_t elements = expected_.type().elements();
  for (int64_t i = 0, steps = 0; i < elements; ++i) {
    const std::string_view ours = output.substr(i * type.bytes, type.bytes);
    const std::string_view theirs = expected_.bytes().substr(i * type.bytes, type.bytes);
    if (ours == theirs) continue;
    const double got = result.real(i);
    const double want = expected_.real(i);
    if (type.kind == 'f' &&
        (std::isfinite(want) ? std::abs(got - want) <= tolerance * (std::abs(want) + typicalSize_)
                             : std::isnan(got) && std::isnan(want)))
      continue;
    const bool isUnwritten =
        std::ranges::equal(ours, theirs, [](char a, char b) { return a == static_cast<char>(~b); });
    const bool isOneStep = ++steps <= elements / kElementsPerStep && !isUnwritten &&
                           std::abs(got - want) <= (1 + kHalfTolerance) * largestStep();
    if (!isOneStep)
      return fmt::format("element {} is {:g}, but the reference gives {:g}", i, got, want);
  }
  return "";
}

}  // namespace hone
