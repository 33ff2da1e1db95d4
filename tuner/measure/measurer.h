#pragma once

#include <optional>

#include "tuner/device/runner.h"
#include "tuner/measure/reference.h"

namespace hone {

/// The best kernel of a task so far, against which all others are timed.
struct Incumbent {
  RunnableKernel kernel;
  double seconds = 0;
  double speedup = 1;
  Demand demand;
};

/// How kernels are timed. Zero leaves a choice to the measurer.
struct Sampling {
  double timeout = 10;              ///< For one run of a kernel, in seconds.
  int runs = 0;                     ///< In one sample, which is their median.
  int samples = 1;                  ///< That each candidate gets before it can drop out.
  double leastSeconds = 0;          ///< Of one sample.
  bool areConstantsCached = false;  ///< As in a model whose constants all fit the cache.
  double referenceWork = 4e9;       ///< The most steps of the interpreter for one task, in advance.
};

/// Builds, checks and times the candidates of one task.
class Measurer {
 public:
  /// `constants` are as for a Reference.
  Measurer(const SearchSpace& space, const std::string& key, Runner& runner,
           const Sampling& sampling, const std::vector<Tensor>& constants = {});

  const std::optional<Incumbent>& incumbent() const { return incumbent_; }

  /// Makes the candidate of a stored record the incumbent, if it is right here too. Returns the
  /// outcome of that check.
  Trial adopt(const Candidate& candidate, const Trial& record);

  /// One trial for each candidate. At most one is confirmed, and becomes the incumbent.
  /// If the runner stops, only for those whose fate was decided by then.
  ///
  /// All building ends before any timing starts, so the two never share a core.
  std::vector<Trial> measure(const std::vector<Candidate>& candidates);

 private:
  struct Entry {
    Trial trial;
    RunnableKernel kernel;
    const Candidate* candidate = nullptr;
    bool isDecided = false;

    bool isValid() const { return trial.outcome == Outcome::Timed; }
    double ratio() const;
  };

  std::vector<Entry> build(const std::vector<Candidate>& candidates);
  void supplyArguments(Entry& entry);
  void ensureStandIn(const std::vector<Candidate>& upcoming);
  void check(Entry& entry);
  double runsPerSample(const RunnableKernel& kernel);
  std::optional<double> sample(const RunnableKernel& kernel, Trial& trial);
  void timeFirst(Entry& entry);
  void race(const std::vector<Entry*>& entries);
  void compete(std::vector<Entry>& entries);
  bool winsDuel(Entry& challenger);
  void crown(Entry& entry);
  void recalibrate(Entry& winner);

  const SearchSpace& space_;
  Reference reference_;
  Runner& runner_;
  Sampling sampling_;
  std::optional<Incumbent> incumbent_;
  std::optional<Incumbent> first_;
  int built_ = 0;
};

}  // namespace hone
