#include "search/sketch.h"

namespace hone {

std::string Sketch::apply(std::string_view text) {
  const Trace given = *parseTrace(text);
  Schedule next = schedule;
  int latest = next.program.output();
  for (const Step& step : given.steps) latest = *applyStep(next, step);
  schedule = std::move(next);
  steps.insert(steps.end(), given.steps.begin(), given.steps.end());
  return schedule.program[latest].name;
}

Trace Sketch::trace() const {
  Trace whole{.steps = steps};
  for (const Choice& choice : sampler.choices()) whole.decisions.push_back(choice.decision);
  return whole;
}

}  // namespace hone
