#include "compiler/schedule/trace.h"

#include <array>

#include "compiler/schedule/primitives.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr int kAnyCount = -1;
constexpr std::string_view kDecisionWord = "choose";

struct Primitive {
  std::string_view name;
  int stages;
  int numbers;
  int (*apply)(const StepCall&);
};

constexpr auto kPrimitives = std::to_array<Primitive>({
    {"split", 1, 2, splitLoop},
    {"reorder", 1, kAnyCount, reorderLoops},
    {"parallel", 1, 2, [](const StepCall& step) { return markLoop(step, LoopKind::Parallel); }},
    {"vectorize", 1, 2, [](const StepCall& step) { return markLoop(step, LoopKind::Vector); }},
    {"unroll", 1, 2, [](const StepCall& step) { return markLoop(step, LoopKind::Unrolled); }},
    {"peel", 1, 2, [](const StepCall& step) { return markLoop(step, LoopKind::Peeled); }},
    {"compute_at", 2, 2, computeAt},
    {"layout", 1, 3, setLayout},
    {"prefetch", 2, 1, prefetchOperand},
    {"prefetch_tile", 1, 0, prefetchOwnTile},
    {"inline", 1, 0, inlineStage},
    {"fuse", 1, 1, fuseAxes},
    {"cache_read", 1, 2, cacheRead},
    {"cache_write", 1, 0, cacheWrite},
    {"rfactor", 1, 2, factorReduction},
    {"winograd", 1, 1, useWinograd},
    {"dot", 1, 3, useDotProduct},
});

std::string print(const Step& step) {
  return fmt::format("{} {}{}{}", step.primitive, join(step.stages, " "),
                     step.numbers.empty() ? "" : " ", join(step.numbers, " "));
}

int dispatch(Schedule& schedule, const Step& step) {
  const auto* primitive = std::ranges::find(kPrimitives, step.primitive, &Primitive::name);
  require(primitive != kPrimitives.end(), "there is no such primitive");
  require(count(step.stages) == primitive->stages &&
              (primitive->numbers == kAnyCount || count(step.numbers) == primitive->numbers),
          "wrong number of arguments");
  for (const int64_t number : step.numbers) {
    require(number >= 0 && number <= INT32_MAX, "{} is out of range", number);
  }
  std::vector<int> stages;
  for (const std::string& name : step.stages) {
    stages.push_back(schedule.program.find(name));
    if (stages.back() < 0) fail("there is no stage {}", quote(name));
  }
  const int result = primitive->apply({schedule, stages.front(), stages.back(), step.numbers});
  schedule.planNewStages();
  return result;
}

}  // namespace

std::string print(const Trace& trace) {
  std::string text;
  for (const Decision& decision : trace.decisions) {
    text += fmt::format("{} {} {}\n", kDecisionWord, decision.name, decision.value);
  }
  for (const Step& step : trace.steps) text += print(step) + "\n";
  return text;
}

Result<Trace> parseTrace(std::string_view text) {
  return attempt([&] {
    Trace trace;
    const std::vector<std::string> lines = split(text, "\r\n");
    require(count(lines) <= kMostSteps, "a trace exceeds the limit of {} lines", kMostSteps);
    for (const std::string& line : lines) {
      const std::vector<std::string> words = split(line, " \t");
      if (words.empty()) continue;
      Step step{words[0]};
      for (size_t i = 1; i < words.size(); ++i) {
        if (const auto number = parseInteger(words[i])) {
          step.numbers.push_back(*number);
        } else {
          if (!step.numbers.empty()) fail("cannot read the step {}", quote(line));
          step.stages.push_back(words[i]);
        }
      }
      if (step.primitive != kDecisionWord) {
        trace.steps.push_back(std::move(step));
      } else if (step.stages.size() == 1 && step.numbers.size() == 1) {
        trace.decisions.push_back({step.stages[0], step.numbers[0]});
      } else {
        fail("cannot read the decision {}", quote(line));
      }
    }
    return trace;
  });
}

Result<int> applyStep(Schedule& schedule, const Step& step) {
  Result<int> result = attempt([&] { return dispatch(schedule, step); });
  if (result) return result;
  return Error(fmt::format("step {}: {}", quote(print(step)), result.reason()));
}

Result<Schedule> replay(const Program& program, const Trace& trace) {
  Schedule schedule(program);
  for (const Step& step : trace.steps) {
    if (const Result<int> applied = applyStep(schedule, step); !applied) {
      return Error(applied.reason());
    }
  }
  return schedule;
}

}  // namespace hone
