#include "tuner/measure/measurer.h"

#include <tbb/parallel_for.h>

#include "compiler/package/linker.h"
#include "tuner/measure/duel.h"

namespace hone {
namespace {

constexpr uint64_t kOperandSeed = 1;
constexpr double kClockResolution = 1e-9;

/// The first incumbent sets the scale of all later times, and its first runs find nothing in cache.
constexpr int kFirstRuns = 9;
constexpr double kFirstSampleSeconds = 0.05;

/// After each lap of the race, whoever is this much slower than the incumbent drops out.
constexpr std::array kCutoffs{1.2, 1.06, 1.0};

}  // namespace

Measurer::Measurer(const SearchSpace& space, const std::string& key, Runner& runner,
                   const Sampling& sampling, const std::vector<Tensor>& constants)
    : space_(space),
      reference_(space.program(), key, kOperandSeed,
                 {constants, sampling.referenceWork,
                  [&runner] {
                    if (runner.options().mustStop()) throw Stopped();
                  }}),
      runner_(runner),
      sampling_(sampling) {}

double Measurer::Entry::ratio() const {
  std::vector<double> ratios(trial.incumbentSamples.size());
  for (size_t i = 0; i < ratios.size(); ++i)
    ratios[i] = trial.samples[i] / trial.incumbentSamples[i];
  return median(ratios);
}

std::vector<Measurer::Entry> Measurer::build(const std::vector<Candidate>& candidates) {
  const Target& target = space_.target();
  Provenance provenance = Provenance::now();
  provenance.host = runner_.device().host;
  std::vector<Entry> entries(candidates.size());
  tbb::parallel_for(0, count(candidates), [&](int i) {
    const Candidate& candidate = candidates[i];
    entries[i] = {
        {.trace = print(candidate.trace),
         .codeHash = candidate.codeHash(),
         .features = print(candidate.features),
         .provenance = provenance},
        {atPoint(compileKernel(candidate.kernel, target, fmt::format("candidate{}", built_ + i)),
                 space_.point()),
         {},
         target.cores},
        &candidate};
  });
  built_ += count(candidates);
  std::vector<const CompiledKernel*> kernels;
  if (incumbent_) kernels.push_back(&incumbent_->kernel.code);
  if (first_ && first_->kernel.code.object != incumbent_->kernel.code.object)
    kernels.push_back(&first_->kernel.code);
  for (const Entry& entry : entries) kernels.push_back(&entry.kernel.code);
  runner_.load(linkKernels(kernels, target));
  return entries;
}

void Measurer::supplyArguments(Entry& entry) {
  entry.kernel.arguments = reference_.argumentsFor(*entry.candidate);
  for (RunArgument& argument : entry.kernel.arguments)
    argument.cold = argument.cold && !sampling_.areConstantsCached;
}

/// The default schedule is what an untuned build runs, so its output is the one to stand in for
/// the interpreter's. A stored record may be anyone's.
void Measurer::ensureStandIn(const std::vector<Candidate>& upcoming) {
  if (!reference_.awaitsStandIn()) return;
  const std::vector<Candidate> standard{space_.defaultCandidate()};
  if (!upcoming.empty() && upcoming[0].trace == standard[0].trace) return;
  check(build(standard)[0]);
}

void Measurer::check(Entry& entry) {
  try {
    do {
      supplyArguments(entry);
      entry.trial.detail = reference_.mismatch(runner_.check(entry.kernel, sampling_.timeout));
    } while (reference_.calmOperands());
    if (entry.trial.detail.empty()) return;
    entry.trial.outcome = Outcome::Wrong;
    runner_.restart();
  } catch (const KernelFailure& failure) {
    entry.trial.outcome = failure.outcome;
    entry.trial.detail = failure.what();
  }
}

double Measurer::runsPerSample(const RunnableKernel& kernel) {
  if (sampling_.runs > 0) return sampling_.runs;
  if (incumbent_) return runsPerSampleOf(incumbent_->seconds);
  const double once = std::max(runner_.time(kernel, 1, sampling_.timeout)[0], kClockResolution);
  return std::clamp(kFirstSampleSeconds / once, 1.0, 1.0 * kFirstRuns);
}

std::optional<double> Measurer::sample(const RunnableKernel& kernel, Trial& trial) {
  constexpr double kMostRunsAtOnce = 1e5;
  try {
    double runs = runsPerSample(kernel);
    const Clock::time_point start = Clock::now();
    for (;;) {
      const double seconds =
          std::max(median(runner_.time(kernel, static_cast<int>(runs), sampling_.timeout * runs)),
                   kClockResolution);
      const double missing = sampling_.leastSeconds - secondsSince(start);
      if (missing <= 0) return seconds;
      runs =
          std::clamp(missing / seconds, runs, std::max(runs, std::min(4 * runs, kMostRunsAtOnce)));
    }
  } catch (const KernelFailure& failure) {
    trial.outcome = failure.outcome;
    trial.detail = failure.what();
    return std::nullopt;
  }
}

void Measurer::timeFirst(Entry& entry) {
  while (count(entry.trial.samples) < sampling_.samples) {
    const std::optional<double> seconds = sample(entry.kernel, entry.trial);
    if (!seconds) return;
    entry.trial.samples.push_back(*seconds);
  }
  entry.trial.seconds = median(entry.trial.samples);
  crown(entry);
}

/// Times the entries in turn with the incumbent, which runs again after every few of them.
void Measurer::race(const std::vector<Entry*>& entries) {
  constexpr int kEntriesPerBaseline = 4;
  for (int first = 0; first < count(entries); first += kEntriesPerBaseline) {
    Trial ofIncumbent;
    const std::optional<double> baseline = sample(incumbent_->kernel, ofIncumbent);
    for (int i = first; i < std::min(first + kEntriesPerBaseline, count(entries)); ++i) {
      Trial& trial = entries[i]->trial;
      if (!baseline) {
        trial.outcome = Outcome::Rejected;
        trial.detail = "the incumbent could not be timed beside it: " + ofIncumbent.detail;
      } else if (const std::optional<double> seconds = sample(entries[i]->kernel, trial)) {
        trial.samples.push_back(*seconds);
        trial.incumbentSamples.push_back(*baseline);
        trial.seconds = incumbent_->seconds * entries[i]->ratio();
        trial.speedup = incumbent_->speedup / entries[i]->ratio();
      }
    }
  }
}

/// Fresh timings decide, since the fastest of a race has probably also been the luckiest.
bool Measurer::winsDuel(Entry& challenger) {
  Trial& trial = challenger.trial;
  trial.samples.clear();
  trial.incumbentSamples.clear();
  Duel duel;
  while (!duel.isOver()) {
    race({&challenger});
    if (!challenger.isValid()) return false;
    duel.addPair(trial.samples.back(), trial.incumbentSamples.back());
  }
  if (!duel.isWon()) return false;
  recalibrate(challenger);
  return challenger.isValid();
}

void Measurer::crown(Entry& entry) {
  entry.trial.confirmed = true;
  incumbent_ = {entry.kernel, entry.trial.seconds, entry.trial.speedup,
                entry.candidate->features.demand};
  if (!first_) first_ = incumbent_;
}

/// A winner has had luck as well as speed, and a chain of winners would multiply that luck. Timing
/// it against the job's first incumbent keeps its seconds honest.
void Measurer::recalibrate(Entry& winner) {
  constexpr int kPairs = 5;
  constexpr double kLeastGain = 0.9999;
  std::vector<double> ratios;
  Trial unused;
  for (int pair = 0; pair < kPairs; ++pair) {
    const std::optional<double> first = sample(first_->kernel, unused);
    const std::optional<double> own = sample(winner.kernel, winner.trial);
    if (!first || !own) return;
    ratios.push_back(*own / *first);
  }
  winner.trial.seconds =
      std::min(first_->seconds * median(ratios), incumbent_->seconds * kLeastGain);
  winner.trial.speedup = incumbent_->speedup * incumbent_->seconds / winner.trial.seconds;
}

Trial Measurer::adopt(const Candidate& candidate, const Trial& record) {
  const std::vector<Candidate> candidates{candidate};
  ensureStandIn(candidates);
  Entry entry = std::move(build(candidates)[0]);
  check(entry);
  entry.trial.seconds = record.seconds;
  entry.trial.speedup = record.speedup;
  if (entry.isValid()) crown(entry);
  return entry.trial;
}

void Measurer::compete(std::vector<Entry>& entries) {
  std::vector<Entry*> racing;
  for (Entry& entry : entries) {
    check(entry);
    if (entry.isValid() && incumbent_) racing.push_back(&entry);
    if (entry.isValid() && !incumbent_) timeFirst(entry);
  }
  for (int lap = 1; lap < sampling_.samples; ++lap) {
    race(racing);
    std::erase_if(racing, [](const Entry* entry) { return !entry->isValid(); });
  }
  for (const double cutoff : kCutoffs) {
    race(racing);
    for (Entry* entry : racing) entry->isDecided = !entry->isValid() || entry->ratio() > cutoff;
    std::erase_if(racing, [](const Entry* entry) { return entry->isDecided; });
  }
  std::ranges::sort(racing, {}, &Entry::ratio);
  constexpr int kMostDuels = 3;
  for (int i = 0; i < std::min(kMostDuels, count(racing)) && racing[i]->ratio() < kWinningRatio;
       ++i) {
    if (!winsDuel(*racing[i])) continue;
    crown(*racing[i]);
    break;
  }
}

std::vector<Trial> Measurer::measure(const std::vector<Candidate>& candidates) {
  ensureStandIn(candidates);
  std::vector<Entry> entries = build(candidates);
  try {
    compete(entries);
  } catch (const Stopped&) {
    // Stored now, a contender would count as measured and never get its duel.
    std::erase_if(entries, [](const Entry& entry) {
      return entry.isValid() && !entry.isDecided && !entry.trial.confirmed;
    });
    if (entries.empty()) throw;
  }
  std::vector<Trial> trials(entries.size());
  std::ranges::transform(entries, trials.begin(), &Entry::trial);
  return trials;
}

}  // namespace hone
