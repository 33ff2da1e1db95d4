#include "tuner/fleet/bulletin.h"

namespace hone {

bool Bulletin::claim(int task, const std::string& codeHash) {
  const auto [hash, isNew] = tasks_[task].claimed.insert(codeHash);
  if (isNew) tasks_[task].inOrder.push_back(&*hash);
  return isNew;
}

void Bulletin::addResult(int task, const Trial& trial) {
  constexpr size_t kElites = 6;
  claim(task, trial.codeHash);
  const std::optional<double> time = timeOf(trial);
  if (!time) return;
  std::vector<Observation>& elites = tasks_[task].elites;
  elites.insert(std::ranges::upper_bound(elites, *time, {}, &Observation::time),
                {trial.trace, trial.codeHash, *time});
  if (elites.size() > kElites) elites.pop_back();
}

void Bulletin::addSample(const std::string& workloadKey, const Trial& trial) {
  const std::optional<double> time = timeOf(trial);
  if (!time) return;
  samples_.push_back({workloadKey, trial.features, *time});
  ++samplesEver_;
  if (count(samples_) > CostModel::kMostSamples) samples_.pop_front();
}

void Bulletin::brief(int node, Order& order) {
  Reader& reader = readers_[node];
  const TaskNews& news = tasks_[order.task];
  for (size_t& told = reader.hashes[order.task]; told < news.inOrder.size(); ++told)
    order.takenHashes.push_back(*news.inOrder[told]);
  order.elites = news.elites;
  // After its first briefing, a node of a large fleet learns from a share of the trials. So neither
  // its training nor the driver's work for a round grows with the fleet.
  constexpr int64_t kMostNewSamples = 8 * kRoundTrials;
  const int64_t most = reader.samples == 0 ? count(samples_) : kMostNewSamples;
  const int64_t unread = samplesEver_ - std::exchange(reader.samples, samplesEver_);
  order.samples.assign(samples_.end() - std::min(unread, most), samples_.end());
}

}  // namespace hone
