#pragma once

#include <string>
#include <vector>

#include "compiler/schedule/schedule.h"
#include "compiler/support/result.h"

namespace hone {

/// One primitive applied to named stages. docs/schedules.md lists them.
struct Step {
  std::string primitive;
  std::vector<std::string> stages;
  std::vector<int64_t> numbers;

  bool operator==(const Step&) const = default;
};

/// A choice that a search rule made.
struct Decision {
  std::string name;
  int64_t value = 0;

  bool operator==(const Decision&) const = default;
};

/// The steps alone rebuild a schedule, so a stored trace outlives the rules that made it.
/// The decisions let the search start from it.
struct Trace {
  std::vector<Decision> decisions;
  std::vector<Step> steps;

  bool operator==(const Trace&) const = default;
};

constexpr int kMostSteps = 20000;

/// One line per decision and per step. parseTrace() reads it back.
std::string print(const Trace& trace);
Result<Trace> parseTrace(std::string_view text);

/// Returns the stage that the step made or changed. An illegal step changes nothing.
Result<int> applyStep(Schedule& schedule, const Step& step);

Result<Schedule> replay(const Program& program, const Trace& trace);

}  // namespace hone
