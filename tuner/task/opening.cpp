#include "tuner/task/opening.h"

#include <set>

#include "compiler/support/text.h"
#include "search/seeds.h"
#include "tuner/apply/difference.h"
#include "tuner/apply/stored_trace.h"

namespace hone {
namespace {

constexpr int kRecordsToTry = 16;
constexpr int kRecordsPerOtherTask = 2;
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

  /// The winners of this workload on other targets. A task without any of its own also gets those
  /// that a build would transfer to it.
  void addOtherTasks(Database& database, const Workload& workload, const Target& target,
                     const TraceReader& reader, bool hasWinner) {
    for (const StoredTask& stored : database.tasksLike(workload)) {
      const std::optional<Difference> difference = differenceOf(stored, workload, target, false);
      const bool isLead = stored.workload.key == workload.key
                              ? !stored.target.isSameAs(target)
                              : !hasWinner && difference && difference->transfers;
      if (!isLead) continue;
      for (const Trial& record :
           database.best(stored.workload.key, stored.target, kRecordsPerOtherTask))
        add(reader.transferred(record), "record");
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
  const TraceReader reader(space);
  Opening opening{proposalOf(reader.standard()).fingerprint};
  LeadList list;
  list.exclude(opening.standard.codeHash);
  database.forEachTrial(key, target, [&](const Trial& trial) {
    if (options.afresh || trial.provenance.codegenVersion != kCodegenVersion) return;
    if (database.isFromHome(trial)) list.exclude(trial.codeHash);
    onKnown(trial);
  });
  std::vector<Trial>& own = opening.ownRecords;
  if (!options.afresh) own = database.bestFromHome(key, target, kRecordsToTry);
  const std::vector<Trial> records = database.best(key, target, kRecordsToTry + count(own));
  // The incumbent must be exact. The hints that rank above it are measured against it.
  own.erase(own.begin(), std::ranges::find_if(own, [&](const Trial& record) {
              return static_cast<bool>(reader.exact(record));
            }));
  for (const Trial& record : records) {
    const bool isBeaten =
        !own.empty() && database.isFromHome(record) && record.speedup <= own[0].speedup;
    if (isBeaten) continue;
    Result<Candidate> candidate = reader.hinted(record);
    if (!candidate) opening.refusals.push_back({record.id, candidate.reason()});
    // A wrong result revokes only the record whose code it is.
    const bool isExact = candidate && candidate->hasCode(record.codeHash);
    list.add(std::move(candidate), "record", isExact ? record.id : "");
  }
  list.addOtherTasks(database, task.workload, target, reader, !records.empty());
  // No default takes AMX unasked, so a job tries it among its first candidates.
  if (std::ranges::any_of(target.features, isAmx))
    list.add(SearchSpace(*task.function, askingForAmx(target)).sample(Sampler()), "seed");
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
