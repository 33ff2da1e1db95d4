#pragma once

#include "compiler/schedule/trace.h"
#include "compiler/target/target.h"
#include "costmodel/features.h"
#include "search/rules/sampler.h"

namespace hone {

/// A trace with all that follows from it short of machine code.
struct Candidate {
  Trace trace;
  std::vector<Choice> choices;  ///< Empty for a trace that was replayed.
  Schedule schedule;
  Kernel kernel;
  Features features;

  /// Equal for candidates that give the same code, however their traces differ.
  std::string codeHash() const;
};

/// The schedules that the rules allow for one program on one target. Thread-safe.
class SearchSpace {
 public:
  SearchSpace(Program program, Target target)
      : program_(std::move(program)), target_(std::move(target)) {}

  const Program& program() const { return program_; }
  const Target& target() const { return target_; }

  Result<Candidate> sample(Sampler sampler) const;
  Result<Candidate> replay(Trace trace) const;

  /// What every rule prefers. A task without a record is built with this. If it exceeds a limit,
  /// the result has plain loops, and `problem` receives the reason.
  Candidate defaultCandidate(std::string* problem = nullptr) const;

 private:
  Candidate complete(Trace trace, Schedule schedule) const;

  Program program_;
  Target target_;
};

}  // namespace hone
