#pragma once

#include <string>
#include <vector>

#include "compiler/schedule/steps.h"
#include "compiler/support/result.h"

namespace hone {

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

/// One line per decision and per step. parseTrace() reads it back.
std::string print(const Trace& trace);
Result<Trace> parseTrace(std::string_view text);

/// The decisions alone, which are of use even beside steps that this release does not know.
Result<std::vector<Decision>> parseDecisions(std::string_view text);

/// Returns the stage that the step made or changed. An illegal step changes nothing.
Result<int> applyStep(Schedule& schedule, const Step& step);

Result<Schedule> replay(const Program& program, const Trace& trace);

}  // namespace hone
