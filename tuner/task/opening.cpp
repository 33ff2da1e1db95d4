#include "tuner/task/opening.h"

#include <set>

#include "compiler/support/text.h"
#include "search/seeds.h"
#include "tuner/apply/stored_trace.h"

namespace hone {
namespace {

constexpr int kRecordsToTry = 16;
constexpr int kRecordsPerOtherTarget = 2;
constexpr int kSeedsPerProduct = 8;
constexpr size_t kMostLeads = 24;

class LeadList {
 public:
  void exclude(const std::string& codeHash) { hashes_.insert(codeHash); }

  void add(Result<Candidate> candidate, const std::string& origin, const std::string& id = "") {
    if (!candidate || leads.size() >= kMostLeads) return;
    Proposal proposal = proposalOf(*candidate);
    if (hashes_.insert(proposal.fingerprint.codeHash).second)
      leads.push_back({std::move(proposal), origin, id});
  }

  void addOtherTargets(Database& database, const std::string& key, const SearchSpace& space) {
    for (const StoredTask& stored : database.tasks(key)) {
      if (stored.target.isSameAs(space.target())) continue;
      for (const Trial& record : database.best(key, stored.target, kRecordsPerOtherTarget)) {
        Result<std::vector<Decision>> decisions = parseDecisions(record.trace);
        if (decisions && record.origin != "default")
          add(space.sample(Sampler(*decisions)), "record");
      }
    }
  }

  void addSeeds(Database& database, const SearchSpace& space) {
    for (const ProductStage& stage : productsOf(space.program())) {
      for (const Seed& seed :
           database.seeds({stage.rows, stage.columns, stage.depth}, kSeedsPerProduct)) {
        const auto& [rows, columns, depth] = seed.tile;
        add(space.sample(Sampler(decisionsForTile(stage, space.target(), rows, columns, depth))),
            "seed");
      }
    }
  }

  std::vector<Lead> leads;

 private:
  std::set<std::string> hashes_;
};

}  // namespace

Proposal proposalOf(const Candidate& candidate) {
  return {candidate.trace, {candidate.codeHash(), hashOfSteps(candidate.trace)}};
}

Opening openTask(Database& database, const Task& task, const Target& target,
                 const StartOptions& options, const std::function<void(const Trial&)>& onKnown) {
  const std::string& key = task.workload.key;
  const SearchSpace space(*task.function, target);
  const Candidate standard = space.defaultCandidate();
  Opening opening{proposalOf(standard).fingerprint};
  LeadList list;
  list.exclude(opening.standard.codeHash);
  database.forEachTrial(key, target, [&](const Trial& trial) {
    if (options.afresh || trial.provenance.codegenVersion != kCodegenVersion) return;
    if (database.isFromHome(trial)) list.exclude(trial.codeHash);
    onKnown(trial);
  });
  if (!options.afresh) opening.ownRecords = database.bestFromHome(key, target, kRecordsToTry);
  for (const Trial& record :
       database.best(key, target, kRecordsToTry + count(opening.ownRecords))) {
    if (database.isFromHome(record) && !options.afresh) continue;
    Result<Candidate> candidate = replayStored(space, record.trace, standard);
    if (!candidate) opening.refusals.push_back({record.id, candidate.reason()});
    list.add(std::move(candidate), "record", record.id);
  }
  list.addOtherTargets(database, key, space);
  if (options.withSeeds) list.addSeeds(database, space);
  opening.leads = std::move(list.leads);
  return opening;
}

std::vector<std::string> settle(const std::vector<Refusal>& refusals, Database& database,
                                const Workload& workload, const Target& target) {
  std::vector<std::string> warnings;
  for (const auto& [id, problem, isWrong] : refusals) {
    if (isWrong) database.revoke(workload.key, target, id, problem);
    warnings.push_back(
        fmt::format("record {} of {} is passed over: {}", printable(id), workload.name, problem));
  }
  return warnings;
}

std::vector<Lead> takeLeads(std::vector<Lead>& leads, int limit) {
  const auto end = leads.begin() + std::min(limit, count(leads));
  std::vector<Lead> taken(std::make_move_iterator(leads.begin()), std::make_move_iterator(end));
  leads.erase(leads.begin(), end);
  return taken;
}

std::vector<Proposal> proposalsOf(const std::vector<Lead>& leads) {
  std::vector<Proposal> proposals(leads.size());
  std::ranges::transform(leads, proposals.begin(), &Lead::proposal);
  return proposals;
}

void creditLeads(const std::vector<Lead>& leads, std::vector<Trial>& trials, bool referenceHolds,
                 Database& database, const Workload& workload, const Target& target) {
  for (const Lead& lead : leads) {
    const auto trial =
        std::ranges::find(trials, lead.proposal.fingerprint.codeHash, &Trial::codeHash);
    if (trial == trials.end()) continue;
    trial->origin = lead.origin;
    if (trial->outcome == Outcome::Wrong && referenceHolds && !lead.recordId.empty())
      database.revoke(workload.key, target, lead.recordId, trial->detail);
  }
}

}  // namespace hone
