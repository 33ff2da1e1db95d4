#include "tuner/measurer.h"

#include <tbb/parallel_for.h>

#include "compiler/codegen/linker.h"

namespace hone {
namespace {

constexpr uint64_t kOperandSeed = 1;

/// A sample is the median of enough runs to fill this time.
constexpr double kSampleSeconds = 400e-6;
constexpr int kMostRuns = 15;
/// The first incumbent sets the scale of all later times, and its first runs find nothing in cache.
constexpr int kFirstRuns = 9;

/// After each lap of the race, whoever is this much slower than the incumbent drops out.
constexpr std::array kCutoffs{1.2, 1.06, 1.0};

constexpr int kDuelPairs = 9;
constexpr int kDuelWins = 6;
constexpr double kWinningRatio = 0.995;

}  // namespace

Measurer::Measurer(const SearchSpace& space, const std::string& key, Runner& runner, double timeout,
                   const std::vector<Tensor>& constants)
    : space_(space),
      reference_(space.program(), key, kOperandSeed, constants),
      runner_(runner),
      timeout_(timeout) {}

double Measurer::Entry::ratio() const {
  std::vector<double> ratios(trial.incumbentSamples.size());
  for (size_t i = 0; i < ratios.size(); ++i)
    ratios[i] = trial.samples[i] / trial.incumbentSamples[i];
  return median(ratios);
}

std::vector<Measurer::Entry> Measurer::build(const std::vector<Candidate>& candidates) {
  const Target& target = space_.target();
  std::vector<Entry> entries(candidates.size());
  tbb::parallel_for(0, count(candidates), [&](int i) {
    const Candidate& candidate = candidates[i];
    entries[i] = {{.trace = print(candidate.trace),
                   .codeHash = candidate.codeHash(),
                   .features = print(candidate.features)},
                  {compileKernel(candidate.kernel, target, fmt::format("candidate{}", built_ + i)),
                   reference_.argumentsFor(candidate), target.cores},
                  &candidate};
  });
  built_ += count(candidates);
  std::vector<const CompiledKernel*> kernels;
  if (incumbent_) kernels.push_back(&incumbent_->kernel.code);
  if (first_ && first_->seconds != incumbent_->seconds) kernels.push_back(&first_->kernel.code);
  for (const Entry& entry : entries) kernels.push_back(&entry.kernel.code);
  runner_.load(linkKernels(kernels, target));
  return entries;
}

void Measurer::check(Entry& entry) {
  try {
    entry.trial.detail = reference_.mismatch(runner_.check(entry.kernel, timeout_));
    if (entry.trial.detail.empty()) return;
    entry.trial.outcome = Outcome::Wrong;
    runner_.restart();
  } catch (const KernelFailure& failure) {
    entry.trial.outcome = failure.outcome;
    entry.trial.detail = failure.what();
  }
}

std::optional<double> Measurer::sample(const RunnableKernel& kernel, Trial& trial) {
  const double runs = incumbent_
                          ? std::clamp(kSampleSeconds / incumbent_->seconds, 1.0, 1.0 * kMostRuns)
                          : kFirstRuns;
  try {
    constexpr double kClockResolution = 1e-9;
    return std::max(median(runner_.time(kernel, static_cast<int>(runs), timeout_ * runs)),
                    kClockResolution);
  } catch (const KernelFailure& failure) {
    trial.outcome = failure.outcome;
    trial.detail = failure.what();
    return std::nullopt;
  }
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
      }
    }
  }
}

/// Fresh timings decide, since the fastest of a race has probably also been the luckiest.
bool Measurer::winsDuel(Entry& challenger) {
  Trial& trial = challenger.trial;
  trial.samples.clear();
  trial.incumbentSamples.clear();
  for (int pair = 0, losses = 0; pair < kDuelPairs; ++pair) {
    race({&challenger});
    if (!challenger.isValid()) return false;
    losses += trial.samples.back() < trial.incumbentSamples.back() ? 0 : 1;
    if (losses > kDuelPairs - kDuelWins) return false;
  }
  if (challenger.ratio() >= kWinningRatio) return false;
  recalibrate(challenger);
  return challenger.isValid();
}

void Measurer::crown(Entry& entry) {
  entry.trial.confirmed = true;
  incumbent_ = {entry.kernel, entry.trial.seconds, entry.candidate->features.demand,
                entry.candidate->trace.decisions};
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
}

std::string Measurer::adopt(const Candidate& record, double seconds) {
  const std::vector<Candidate> records{record};
  Entry entry = std::move(build(records)[0]);
  check(entry);
  if (!entry.isValid()) return entry.trial.detail;
  entry.trial.seconds = seconds;
  crown(entry);
  return "";
}

std::vector<Trial> Measurer::measure(const std::vector<Candidate>& candidates) {
  std::vector<Entry> entries = build(candidates);
  std::vector<Entry*> racing;
  for (Entry& entry : entries) {
    check(entry);
    if (entry.isValid() && incumbent_) racing.push_back(&entry);
    if (!entry.isValid() || incumbent_) continue;
    if (const std::optional<double> seconds = sample(entry.kernel, entry.trial)) {
      entry.trial.samples = {entry.trial.seconds = *seconds};
      crown(entry);
    }
  }
  for (const double cutoff : kCutoffs) {
    race(racing);
    std::erase_if(racing,
                  [&](const Entry* entry) { return !entry->isValid() || entry->ratio() > cutoff; });
  }
  std::ranges::sort(racing, {}, &Entry::ratio);
  constexpr int kMostDuels = 2;
  for (int i = 0; i < std::min(kMostDuels, count(racing)) && racing[i]->ratio() < kWinningRatio;
       ++i) {
    if (!winsDuel(*racing[i])) continue;
    crown(*racing[i]);
    break;
  }
  std::vector<Trial> trials(entries.size());
  std::ranges::transform(entries, trials.begin(), &Entry::trial);
  return trials;
}

}  // namespace hone
