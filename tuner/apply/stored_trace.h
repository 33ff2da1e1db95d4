// The one rule for stored schedules. A record is *exact* if it gives the code that was measured.
// Any other is a *hint*, whichever release, workload or target it is from.
#pragma once

#include "database/records.h"
#include "search/space.h"

namespace hone {

/// The schedules that stored traces give for one task.
class TraceReader {
 public:
  explicit TraceReader(const SearchSpace& space)
      : space_(space), standard_(space.defaultCandidate(&problemOfStandard_)) {}

  /// The default schedule, and why it has plain loops if it has.
  const Candidate& standard() const { return standard_; }
  const std::string& problemOfStandard() const { return problemOfStandard_; }

  /// Anyone may have written the trace. Each step must be legal, and the result must not take
  /// absurdly more time or memory than the default schedule.
  Result<Candidate> replay(const std::string& trace) const;

  /// Of a record of this workload: the code that it measured, or else why it is only a hint. Where
  /// its steps have gone out of use, its decisions may still give that code.
  Result<Candidate> exact(const Trial& record) const;

  /// What a hint of this workload suggests: its steps if they replay, and else its decisions.
  Result<Candidate> hinted(const Trial& record) const;

  /// The decisions of any workload's record, made again for this task.
  Result<Candidate> transferred(const Trial& record, bool isOfOtherCores = false) const;

 private:
  const SearchSpace& space_;
  std::string problemOfStandard_;
  Candidate standard_;
};

}  // namespace hone
