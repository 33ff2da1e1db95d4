#pragma once

#include <set>

#include "compiler/passes/grouping_options.h"
#include "tuner/job/model_timer.h"
#include "tuner/job/running_job.h"

namespace hone {

/// Chooses how a model's calls are grouped, by timing the options inside the model. Those that win
/// or lose by far are decided before the tuning. Close ones are tuned both ways, and timed again.
class GroupingSearch {
 public:
  using Filter = std::function<bool(const Regrouping&, const Graph& fused)>;

  /// `ungrouped` has its arithmetic. Only the options that `isOpen` at all their places are tried.
  /// The choices go into `front`, which comes with those of the other sites.
  GroupingSearch(PreparedModel ungrouped, const Filter& isOpen, ParetoFront& front, RunningJob& job,
                 ModelTimer& timer, std::function<bool()> mustStop);

  /// Times as many options as `seconds` allow, the costliest first.
  void screen(double seconds);

  /// Decides the contested options with their tuned schedules, if time allows.
  void decide();

  static double secondsToDecide(const ModelTimer& timer);

  /// What the front has chosen without any of the contested options, and with all of them.
  static std::vector<SiteChoices> contestants(const ParetoFront& front);

 private:
  /// All the places of one option of one site.
  struct Option {
    std::string site;
    std::string name;
    std::set<NodeId> calls;
    bool isEncoding = false;
    PairedTimes times;  ///< Of those calls, without it and with it.

    bool excludes(const Option& other) const;
    double savedSeconds() const { return median(times.before) * (1 - 1 / times.speedup()); }
  };

  struct Rival {
    TimedBuild build;
    std::map<NodeId, NodeId> origins;           ///< Of its calls.
    std::map<std::string, std::string> traces;  ///< By workload.

    /// Of the kernels that ran for the option's calls.
    std::vector<std::string> tracesOf(const Option& option) const;
    std::vector<double> timesOf(const Option& option) const;
  };

  Rival build(SiteChoices grouping) const;
  bool measure(Rival& base, const SiteChoices& grouping,
               const std::vector<std::vector<Option*>>& sets);
  std::vector<std::vector<Option*>> compatibleSets(int most);
  void choose(double modelSeconds);

  PreparedModel ungrouped_;
  ParetoFront& front_;
  RunningJob& job_;
  ModelTimer& timer_;
  std::function<bool()> mustStop_;
  std::vector<Option> options_;
  SiteChoices others_;  ///< The choices for the calls that are not its own.
};

}  // namespace hone
