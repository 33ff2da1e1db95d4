#include "tuner/engine/build_order.h"

#include <filesystem>

#include "compiler/support/result.h"
#include "compiler/support/text.h"
#include "tuner/session/extents.h"

namespace hone {
namespace {

/// Each may cost an import.
constexpr size_t kMostTunedExtents = 8;

/// Where the rules schedule a quick build. No extent is 1, since that has kernels of its own.
Point examplePoint(const std::vector<Dimension>& dimensions, const ImportOptions& extents) {
  Point point;
  for (const auto& [name, symbol, isDataDependent] : dimensions) {
    const auto given = extents.example.find(name);
    const bool isGiven = !isDataDependent && given != extents.example.end();
    const int64_t extent = isGiven ? given->second : symbol.range.middle();
    point.push_back(
        std::clamp(std::max<int64_t>(extent, 2), symbol.range.lowest, symbol.range.highest));
  }
  return point;
}

Session underRecipe(const BuildOrder& order, const OpenFiles& files, const Session& opened,
                    std::span<Database> databases, const Caller& caller) {
  const auto withBudget = [&](const Session& session) {
    return session.withRecipeFrom(databases, order.budget, "Tune the model", caller.listener);
  };
  Result<Session> own = attempt([&] { return withBudget(opened); });
  if (own || own.error().kind() != ErrorKind::NotTuned) return std::move(*own);
  for (const ImportOptions& extents : order.records.tunedExtents) {
    Result<Session> carried = attempt([&] {
      return opened.withPlanOf(withBudget(order.open(files, extents, {.poll = caller.poll})),
                               databases);
    });
    if (carried) return std::move(*carried);
  }
  caller.listener.onWarning(
      fmt::format("the arithmetic is exact until a job has measured the error: {}", own.reason()));
  return opened.withRecipeFrom(databases);
}

}  // namespace

SessionRecords SessionRecords::read(const std::string& database) {
  // A job that found the disk full may have left an empty file.
  std::error_code missing;
  if (std::filesystem::is_empty(database, missing) || missing) return {};
  SessionRecords records{database, stampOf(database)};
  std::vector<Job> jobs = Database(database, Database::Mode::Read).jobs();
  std::ranges::sort(jobs, std::greater(), &Job::updated);
  std::set<std::string> known;
  for (const Job& job : jobs) {
    if (records.tunedExtents.size() < kMostTunedExtents && known.insert(job.extents).second)
      succeeds([&] { records.tunedExtents.push_back(extentsFromJson(parseJson(job.extents))); });
  }
  return records;
}

BuildOrder BuildOrder::from(const Json& json) {
  BuildOrder order{.path = json.at("path"),
                   .target = json.at("target"),
                   .records = {json.at("database")},
                   .cache = {json.at("cache"), json.at("limit")},
                   .extents = extentsFromJson(json.at("extents")),
                   .isQuick = json.at("quick"),
                   .sharesWeights = json.at("shares")};
  if (json.at("bound") != 0) order.budget = {json.at("bound"), json.at("divergence")};
  for (const Json& extents : json.at("tuned"))
    order.records.tunedExtents.push_back(extentsFromJson(extents));
  return order;
}

Json BuildOrder::asJson() const {
  Json tuned = Json::array();
  for (const ImportOptions& one : records.tunedExtents) tuned.push_back(extentsAsJson(one));
  return {{"path", path},
          {"cache", cache.root},
          {"limit", cache.limit},
          {"target", target},
          {"database", records.database},
          {"stamp", records.stamp},
          {"tuned", tuned},
          {"bound", budget.value_or(ErrorBudget()).bound},
          {"divergence", budget.value_or(ErrorBudget()).isDivergence},
          {"extents", extentsAsJson(extents)},
          {"quick", isQuick},
          {"shares", sharesWeights}};
}

std::string BuildOrder::key() const {
  Json json = asJson();
  for (const char* place : {"path", "cache", "limit"}) json.erase(place);
  // The target's text may leave the CPU and its cores to this machine.
  for (const Target& variant : resolveVariants(parseTargets(target, "target").back()))
    json["machine"].push_back({print(variant), variant.features});
  return cacheKeyOf(sealed(json));
}

Session BuildOrder::open(const OpenFiles& files, ImportOptions other, const Caller& caller) const {
  other.copies = copiesOf(files);
  other.customOperators = customOperators;
  caller.poll();
  return {readModel(path, "", other, caller.listener),
          {{.targets = parseTargets(target, "target")},
           caller.listener,
           [&](std::string_view, bool, const IrModule&) { caller.poll(); }}};
}

ListedPackage BuildOrder::build(const OpenFiles& files, const Session& opened,
                                const Caller& caller) const {
  std::vector<Database> databases;
  if (!records.database.empty()) databases = openDatabases({records.database});
  Target aim = opened.target();
  aim.sharesWeights = aim.sharesWeights || sharesWeights;
  Session session = underRecipe(*this, files, opened, databases, caller).aimedAt(aim);
  if (isQuick)
    session = session.narrowedTo(examplePoint(session.model().module.ranges.dimensions, extents));
  const Coverage coverage = session.schedulesFrom(databases);
  for (const std::string& warning : coverage.warnings) caller.listener.onWarning(warning);
  if (const std::string sentence = session.noteOnArithmetic(); !sentence.empty())
    caller.listener.onNote(sentence);
  caller.listener.onNote((isQuick ? "A quick build, with " : "") + summaryOf(coverage));
  BuiltPackage built = session.build(coverage, "default", caller.poll, cache);
  return {std::move(built.package), std::move(built.constants)};
}

}  // namespace hone
