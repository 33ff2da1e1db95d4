#pragma once

#include "compiler/target/target.h"
#include "search/rules/sampler.h"

namespace hone {

/// A schedule that a user makes step by step. Unlike a Draft, it refers to nothing.
struct Sketch {
  Sketch(Program program, Target target, Sampler sampler)
      : schedule(std::move(program)), target(std::move(target)), sampler(std::move(sampler)) {}

  /// Applies all the steps of a trace or none, and returns the stage that the last made or changed.
  std::string apply(std::string_view text);

  Trace trace() const;

  Schedule schedule;
  Target target;
  Sampler sampler;
  std::vector<Step> steps;
};

}  // namespace hone
