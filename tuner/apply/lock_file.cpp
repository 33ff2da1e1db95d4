#include "tuner/apply/lock_file.h"

#include <filesystem>

#include "compiler/codegen/object.h"
#include "compiler/support/base64.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "tuner/apply/difference.h"

namespace hone {
namespace {

constexpr const char* kMark = "hone_lock";
constexpr int kVersion = 2;
constexpr uintmax_t kMostBytes = uintmax_t{4} << 30;

Trial recordFrom(const Json& json) {
  return {.id = json.at("id"),
          .seconds = json.at("seconds"),
          .speedup = json.at("speedup"),
          .provenance = {json.at("host"), json.at("unix_time"), json.at("hone_version"),
                         json.at("codegen_version")}};
}

Recipe recipeFrom(const Json& json) {
  const bool isDivergence = json.contains("divergence");
  if (!isDivergence && !json.contains("error")) return {json.at("choices")};
  return {json.at("choices"), Evidence{{json.at("structure_key"), json.at("weights_key")},
                                       json.at(isDivergence ? "divergence" : "error"),
                                       json.at("least_budget"),
                                       json.at("samples"),
                                       json.at("speedup"),
                                       isDivergence}};
}

/// Of the roundings with their sites, which a plan's error depends on as it does on the weights.
std::string keyOfRoundings(const Recipe& recipe) {
  std::string hashes;
  for (const auto& [site, bytes] : recipe.roundings) hashes += site + stableHash(bytes);
  return stableHash(hashes);
}

}  // namespace

Json toJson(const Recipe& recipe) {
  if (!recipe.evidence) return {{"choices", recipe.choices}};
  const auto& [keys, error, leastBudget, samples, speedup, isDivergence] = *recipe.evidence;
  return {{"structure_key", keys.structure},
          {"weights_key", keys.weights},
          {isDivergence ? "divergence" : "error", error},
          {"least_budget", leastBudget},
          {"samples", samples},
          {"speedup", speedup},
          {"choices", recipe.choices}};
}

Json describe(const AppliedTask& applied) {
  const Task& task = applied.task;
  Json entry{{"name", task.workload.name},
             {"workload", task.workload.key},
             {"weight", task.weight},
             {"status", nameOf(applied.match)}};
  if (!applied.cpu.empty()) entry.update({{"variant", applied.variant}, {"cpu", applied.cpu}});
  if (const std::optional<Trial>& record = applied.record) {
    const Provenance& made = record->provenance;
    entry["record"] = {{"id", record->id},
                       {"seconds", record->seconds},
                       {"speedup", record->speedup},
                       {"host", made.host},
                       {"unix_time", made.unixTime},
                       {"hone_version", made.honeVersion},
                       {"codegen_version", made.codegenVersion}};
  }
  return entry;
}

std::string LockFile::print(const Coverage& coverage, const PreparedModel& model,
                            const Recipe& recipe) {
  Json tasks = Json::array();
  for (const AppliedTask& applied : coverage.tasks) {
    tasks.push_back(describe(applied));
    if (applied.isExact()) tasks.back()["code_hash"] = applied.record->codeHash;
    tasks.back()["trace"] = split(hone::print(applied.trace), "\n");
  }
  Json lock{{kMark, kVersion},
            {"target", hone::print(model.allTargets()[0])},
            {"link_params", model.context[kFuseLinkParams] != 0},
            {"hone_version", Provenance::now().honeVersion},
            {"codegen_version", kCodegenVersion}};
  if (model.context[kPrecision] != 0) lock["precision"] = model.context.wordOf(kPrecision);
  for (int i = 1; i < count(model.variants); ++i)
    lock["variants"].push_back(hone::print(model.variants[i]));
  lock["recipe"] = toJson(recipe);
  if (!recipe.roundings.empty()) lock["roundings_key"] = keyOfRoundings(recipe);
  lock["tasks"] = tasks;
  for (const auto& [site, bytes] : recipe.roundings) lock["roundings"][site] = toBase64(bytes);
  return printJson(lock, true) + "\n";
}

std::string describeTasks(const Coverage& coverage) {
  Json tasks = Json::array();
  for (const AppliedTask& applied : coverage.tasks) {
    tasks.push_back(describe(applied));
    // A package is shipped to strangers.
    if (applied.record) tasks.back()["record"].erase("host");
  }
  return printJson(tasks);
}

LockFile::LockFile(std::string path) : path_(std::move(path)) {
  requireFile(path_);
  require(
      !std::filesystem::is_regular_file(path_) || std::filesystem::file_size(path_) <= kMostBytes,
      "{}: a lock file has at most 4 GiB; name one that --write-lock wrote", path_);
  const std::string text = readFile(path_);
  Result<Json> json = attempt([&] { return parseJson(text); });
  require(!json || !json->contains(kMark) || !json->at(kMark).is_number() ||
              json->at(kMark) <= kVersion,
          "{}: a newer hone wrote this lock file; upgrade hone", path_);
  const Result<bool> isRead = attempt([&] {
    readingJson([&] { read(*json); });
    return true;
  });
  require(static_cast<bool>(isRead), ErrorKind::Damaged,
          "{}: this is no lock file, or a damaged one ({}); write it again with --write-lock",
          path_, printable(isRead.reason()));
}

void LockFile::read(const Json& json) {
  require(json.contains(kMark), "it has no key '{}'", kMark);
  require(json.at(kMark) == 1 || json.at(kMark) == kVersion, "its '{}' must be the number {}",
          kMark, kVersion);
  target_ = json.at("target");
  Setting::fromText("target", target_, path_);
  variants_ = json.value("variants", std::vector<std::string>());
  linkParams_ = json.at("link_params");
  isOfThisRelease_ = json.at("codegen_version") == kCodegenVersion &&
                     json.value("hone_version", "") == Provenance::now().honeVersion;
  precision_ = json.value("precision", "float32");
  require(contains(split(kPrecision.words, " "), precision_), "there is no precision {}",
          quote(precision_));
  // Version 1 has either a plan or a grouping in place of the recipe.
  const Json grouping{{"choices", json.value("grouping", SiteChoices())}};
  recipe_ = recipeFrom(json.value("recipe", json.value("plan", grouping)));
  for (const auto& [site, text] : json.value("roundings", std::map<std::string, std::string>()))
    recipe_.roundings[site] = fromBase64(text);
  require(json.value("roundings_key", keyOfRoundings({})) == keyOfRoundings(recipe_),
          "the rounding of its weights has changed");
  for (const Json& task : json.at("tasks")) {
    const std::string status = task.at("status");
    const auto* match = std::ranges::find(kMatchNames, status);
    require(match != kMatchNames.end(), "there is no status {}", quote(status));
    Pin pin{{.key = task.at("workload"), .name = task.at("name")},
            task.value("variant", 0),
            static_cast<Match>(match - kMatchNames.begin())};
    if (pin.match != Match::Default) pin.record = recordFrom(task.at("record"));
    pin.record.trace = join(task.at("trace").get<std::vector<std::string>>(), "\n");
    pin.record.codeHash = task.value("code_hash", "");
    require(pins_.emplace(std::pair(pin.workload.key, pin.variant), pin).second,
            "it pins workload {} twice", quote(pin.workload.key));
  }
}

void LockFile::complete(BuildRequest& request) const {
  if (request.targets.empty()) {
    request.targets = {Setting::fromText("target", target_, path_)};
    for (const std::string& variant : variants_)
      request.lockedVariants.push_back(Setting::fromText("target", variant, path_));
  }
  const std::string setting = fmt::format("{}=", kPrecision.name);
  const auto isPrecision = [&](const std::string& one) { return one.starts_with(setting); };
  if (std::ranges::none_of(request.passConfig, isPrecision))
    request.passConfig.push_back(setting + precision_);
}

std::string LockFile::flagsBeyond(const BuildRequest& request) const {
  std::string target = target_;
  for (int i = 0; i < count(variants_); ++i)
    target += (i == 0 ? " -variants=" : ",") + parseTarget(variants_[i]).cpu;
  return (request.targets.empty() ? " --target " + shellWord(target) : "") +
         (precision_ == "float32"
              ? ""
              : fmt::format(" --pass-config {}={}", kPrecision.name, precision_));
}

void LockFile::requirePlanOf(const PreparedModel& fused) const {
  const ModelKeys keys = keysOf(fused.module);
  require(keys.structure == recipe_.evidence.value().keys.structure,
          "its plan is for another model, other flags or another release's passes");
  require(keys.weights == recipe_.evidence->keys.weights,
          "its plan is for other weights, so the error must be measured again");
  requireBuildable(recipe_, fused.module.graph);
}

void LockFile::requireKernelsOf(const std::vector<Task>& tasks) const {
  for (const Task& task : tasks) {
    require(pinOf(task.workload, 0) != nullptr, "its plan was measured without the kernel {}",
            task.workload.name);
  }
}

void LockFile::requireSettingsOf(const PreparedModel& model) const {
  require(model.context.wordOf(kPrecision) == precision_,
          "{}: it was written for {}; leave out --precision, or write the lock again", path_,
          precision_);
  std::vector<std::string> locked = variants_;
  locked.insert(locked.begin(), target_);
  const auto isLocked = [&](const std::string& text, const Target& target) {
    return withContext(path_, [&] { return parseTarget(text); }).isSameAs(target);
  };
  require(std::ranges::equal(locked, model.allTargets(), isLocked),
          "{}: it is for --target {}{}; leave out --target, or write the lock again", path_,
          shellWord(target_),
          variants_.empty() ? "" : fmt::format(" with {} variants", variants_.size()));
  require(linkParams_ == (model.context[kFuseLinkParams] != 0),
          "{}: it was written with link-params {}; give --pass-config {}={:d}", path_,
          linkParams_ ? "on" : "off", kFuseLinkParams.name, linkParams_);
}

Coverage LockFile::apply(const std::vector<Task>& tasks, const PreparedModel& model) const {
  return forAllVariants(model, [&](const Target& target, int variant) {
    Coverage coverage;
    for (const Task& task : tasks) {
      const SearchSpace space(*task.function, target);
      const TraceReader reader(space);
      AppliedTask& applied =
          coverage.tasks.emplace_back(AppliedTask{.task = task, .variant = variant});
      if (isOfThisRelease_) {
        applyPin(reader, applied);
      } else if (const std::string cause = applyHint(reader, applied); !cause.empty()) {
        coverage.warnings.push_back(fmt::format("{}: its schedule for {} no longer holds: {}",
                                                path_, task.workload.name, cause));
      }
    }
    return coverage;
  });
}

const LockFile::Pin* LockFile::pinOf(const Workload& workload, int variant) const {
  const auto found = pins_.find({workload.key, variant});
  return found == pins_.end() ? nullptr : &found->second;
}

const LockFile::Pin* LockFile::nearestPin(const Workload& workload, int variant) const {
  const Pin* nearest = nullptr;
  for (const auto& [key, pin] : pins_) {
    if (pin.variant != variant || !namesSameAnchor(pin.workload, workload)) continue;
    if (nearest == nullptr || pin.workload.name == workload.name) nearest = &pin;
  }
  return nearest;
}

void LockFile::take(const Pin& pin, const Candidate& candidate, Match match,
                    AppliedTask& applied) const {
  applied.take(candidate);
  applied.match = pin.match == Match::Default ? Match::Default : match;
  applied.database = path_;
  if (applied.match != Match::Default) applied.record = pin.record;
  if (pin.match != Match::Exact)
    applied.miss = {"it had no exact record when the lock was written"};
}

void LockFile::applyPin(const TraceReader& reader, AppliedTask& applied) const {
  const Workload& workload = applied.task.workload;
  const Pin* pin = pinOf(workload, applied.variant);
  if (pin == nullptr) {
    fail(
        "{}: it has no schedule for {}, so the model or its flags have changed; write it again "
        "with --write-lock",
        path_, workload.name);
  }
  Result<Candidate> candidate = reader.replay(pin->record.trace);
  require(static_cast<bool>(candidate), ErrorKind::Damaged,
          "{}: the trace of {} does not replay: {}; write the lock again", path_, workload.name,
          candidate.reason());
  take(*pin, *candidate, pin->match, applied);
}

std::string LockFile::applyHint(const TraceReader& reader, AppliedTask& applied) const {
  applied.take(reader.standard());
  applied.miss = {"another release wrote the lock, so its trace is only a hint"};
  const Pin* pin = pinOf(applied.task.workload, applied.variant);
  if (pin == nullptr) {
    pin = nearestPin(applied.task.workload, applied.variant);
    if (pin == nullptr) return "it has no such task";
    if (Result<Candidate> candidate = reader.transferred(pin->record))
      take(*pin, *candidate, Match::Transferred, applied);
    return "the task has changed";
  }
  if (Result<Candidate> candidate = reader.exact(pin->record)) {
    take(*pin, *candidate, pin->match, applied);
    return "";
  }
  if (Result<Candidate> candidate = reader.hinted(pin->record))
    take(*pin, *candidate, Match::Transferred, applied);
  return pin->record.codeHash.empty() ? reader.replay(pin->record.trace).reason()
                                      : reader.exact(pin->record).reason();
}

}  // namespace hone
