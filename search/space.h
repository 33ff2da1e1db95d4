#pragma once

#include "compiler/ops/encoding.h"
#include "compiler/schedule/trace.h"
#include "compiler/target/target.h"
#include "costmodel/features.h"
#include "search/sketch.h"

namespace hone {

/// A trace with all that follows from it short of machine code.
struct Candidate {
  Trace trace;
  std::vector<Choice> choices;  ///< Empty for a trace that was replayed.
  Schedule schedule;
  Kernel kernel;
  Features features;  ///< At the function's point, where extents vary.

  /// Equal for candidates that give the same code, however their traces differ. Like a workload's
  /// key, it covers no value from the model.
  std::string codeHash() const;
  /// Whether a stored hash is of this code, with the model's scalars or without.
  bool hasCode(const std::string& hash) const;
};

/// The decision whether a schedule is of the user's own space, where the rules have theirs too.
constexpr std::string_view kOwnSpace = "own_space";

/// What a user adds to the search of one task. Only the thread that tunes calls these.
struct Customs {
  /// Makes a schedule, or returns why it cannot.
  std::function<std::string(Sketch&)> space;
  bool keepsRules = false;
  /// A predicted time for each, in any one unit.
  std::function<std::vector<double>(const std::vector<Candidate>&)> rank;
};

/// The schedules that the rules allow for one program on one target. Thread-safe without customs.
///
/// Where extents vary, the rules and the cost model see the function at its point, and each step is
/// applied to the function that is built too.
class SearchSpace {
 public:
  SearchSpace(Program program, Target target)
      : program_(std::move(program)), target_(std::move(target)) {}
  SearchSpace(const Graph& function, Target target);

  /// At its point.
  const Program& program() const { return program_; }
  const Point& point() const { return point_; }
  const Target& target() const { return target_; }

  /// The same program, with these in place of the rules or beside them.
  SearchSpace with(Customs customs) const;
  const Customs& customs() const { return customs_; }

  Result<Candidate> sample(Sampler sampler) const;
  Result<Candidate> replay(Trace trace) const;

  /// What every rule prefers. A task without a record is built with this. If even a smaller form
  /// exceeds a limit, the result has plain loops, and `problem` receives the reason.
  Candidate defaultCandidate(std::string* problem = nullptr) const;

 private:
  Candidate draft(Sampler& sampler) const;
  /// The preferred schedule with less unrolling and smaller tiles, whose tails take less code.
  Result<Candidate> withLessCode() const;
  Candidate sketch(Sampler sampler) const;
  Candidate complete(Trace trace, Schedule schedule) const;

  Program program_;
  Target target_;
  Point point_;
  std::optional<Program> varying_;  ///< What is built, unless that is `program_`.
  std::optional<Program> ranged_;   ///< These three are as in a Draft.
  std::optional<Encoding> encoding_;
  bool sharesPanels_ = false;
  Customs customs_;
};

}  // namespace hone
