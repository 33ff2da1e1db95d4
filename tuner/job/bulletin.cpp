#include "tuner/job/bulletin.h"

namespace hone {
namespace {

constexpr size_t kMostElites = 6;

/// After its first briefing, a node of a large fleet learns from a share of the trials. So neither
/// its training nor the driver's work for a round grows with the fleet.
constexpr int64_t kMostNewSamples = 8 * kRoundTrials;

/// In units of the default schedule's time, which unlike seconds carry over from job to job.
/// Nothing for a failure or a revoked winner.
std::optional<double> timeOf(const Trial& trial) {
  const bool counts = trial.outcome == Outcome::Timed && trial.speedup > 0 && trial.revoked.empty();
  return counts ? std::optional(1 / trial.speedup) : std::nullopt;
}

}  // namespace

Bulletin::Bulletin(int tasks, Database& database, const Target& target) : tasks_(tasks) {
  for (const Record& record : database.recent(target, CostModel::kMostSamples))
    addSample(record.workloadKey, record.trial.provenance.host, record.trial);
}

bool Bulletin::claim(int task, const Fingerprint& fingerprint) {
  const bool isNew = tasks_[task].claimedCode.insert(fingerprint.codeHash).second;
  if (isNew) tasks_[task].claimed.push_back(fingerprint);
  return isNew;
}

void Bulletin::addResult(int task, const Trial& trial) {
  Result<Trace> trace = parseTrace(trial.trace);
  if (!trace) return;
  claim(task, {trial.codeHash, hashOfSteps(*trace)});
  const std::optional<double> time = timeOf(trial);
  if (!time) return;
  std::multimap<double, FormedElite>& elites = tasks_[task].elites;
  const size_t form = hashOfForm(*trace);
  elites.emplace(*time, FormedElite{{trial.codeHash, std::move(trace->decisions), *time}, form});
  // Beyond the fastest few, only the fastest of each form stays.
  std::unordered_set<size_t> forms;
  size_t rank = 0;
  std::erase_if(elites, [&](const auto& entry) {
    const bool leadsForm = forms.insert(entry.second.form).second && forms.size() <= kMostElites;
    return ++rank > kMostElites && !leadsForm;
  });
}

void Bulletin::addSample(const std::string& workloadKey, const std::string& host,
                         const Trial& trial) {
  const std::optional<double> time = timeOf(trial);
  if (!time) return;
  samples_.push_back({workloadKey + host, trial.features, *time});
  ++samplesEver_;
  if (count(samples_) > CostModel::kMostSamples) samples_.pop_front();
}

Briefing Bulletin::brief(int node, int task) {
  Reader& reader = readers_[node];
  const TaskNews& news = tasks_[task];
  const auto toldClaims =
      static_cast<int64_t>(std::exchange(reader.claims[task], news.claimed.size()));
  const int64_t toldSamples = std::exchange(reader.samples, samplesEver_);
  const int64_t most = toldSamples == 0 ? count(samples_) : kMostNewSamples;
  const int64_t newSamples = std::min(samplesEver_ - toldSamples, most);
  Briefing briefing{.taken = {news.claimed.begin() + toldClaims, news.claimed.end()},
                    .samples = {samples_.end() - newSamples, samples_.end()}};
  for (const auto& [time, formed] : news.elites) briefing.elites.push_back(formed.elite);
  return briefing;
}

}  // namespace hone
