#include "tuner/apply/lock_file.h"

#include <filesystem>

#include "compiler/codegen/object.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "tuner/apply/stored_trace.h"

namespace hone {
namespace {

constexpr const char* kMark = "hone_lock";
constexpr int kVersion = 1;
constexpr uintmax_t kMostBytes = uintmax_t{256} << 20;

Trial recordFrom(const Json& json) {
  return {.id = json.at("id"),
          .seconds = json.at("seconds"),
          .speedup = json.at("speedup"),
          .provenance = {json.at("host"), json.at("unix_time"), json.at("hone_version"),
                         json.at("codegen_version")}};
}

MeasuredPlan planFrom(const Json& json) {
  return {json.at("choices"), {json.at("structure_key"), json.at("weights_key")},
          json.at("error"),   json.at("least_budget"),
          json.at("samples"), json.at("speedup")};
}

}  // namespace

Json toJson(const MeasuredPlan& plan) {
  return {{"structure_key", plan.keys.structure},
          {"weights_key", plan.keys.weights},
          {"error", plan.error},
          {"least_budget", plan.leastBudget},
          {"samples", plan.samples},
          {"speedup", plan.speedup},
          {"choices", plan.choices}};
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
                            const std::optional<MeasuredPlan>& plan) {
  Json tasks = Json::array();
  for (const AppliedTask& applied : coverage.tasks) {
    tasks.push_back(describe(applied));
    tasks.back()["trace"] = split(hone::print(applied.trace), "\n");
  }
  Json lock{{kMark, kVersion},
            {"target", hone::print(model.allTargets()[0])},
            {"link_params", model.context[kFuseLinkParams] != 0},
            {"keep_bytes", model.context[kKeepBytes] != 0},
            {"compact_weights", model.context[kCompactWeights] != 0},
            {"hone_version", Provenance::now().honeVersion},
            {"codegen_version", kCodegenVersion}};
  if (model.context[kPrecision] != 0) lock["precision"] = model.context.wordOf(kPrecision);
  for (int i = 1; i < count(model.variants); ++i)
    lock["variants"].push_back(hone::print(model.variants[i]));
  if (plan) lock["plan"] = toJson(*plan);
  if (!plan && !model.context.plan.empty()) lock["grouping"] = model.context.plan;
  lock["tasks"] = tasks;
  return printJson(lock, true) + "\n";
}

std::string describeTasks(const Coverage& coverage) {
  Json tasks = Json::array();
  for (const AppliedTask& applied : coverage.tasks) tasks.push_back(describe(applied));
  return printJson(tasks);
}

LockFile::LockFile(std::string path) : path_(std::move(path)) {
  requireFile(path_);
  require(
      !std::filesystem::is_regular_file(path_) || std::filesystem::file_size(path_) <= kMostBytes,
      "{}: a lock file has at most 256 MiB; name one that --write-lock wrote", path_);
  const std::string text = readFile(path_);
  Result<Json> json = attempt([&] { return parseJson(text); });
  require(!json || !json->contains(kMark) || json->at(kMark) == kVersion,
          "{}: a newer hone wrote this lock file; upgrade hone", path_);
  const Result<bool> isRead = attempt([&] {
    readingJson([&] { read(*json); });
    return true;
  });
  require(static_cast<bool>(isRead),
          "{}: this is no lock file, or a damaged one ({}); write it again with --write-lock",
          path_, printable(isRead.reason()));
}

void LockFile::read(const Json& json) {
  require(json.contains(kMark), "it has no key '{}'", kMark);
  target_ = json.at("target");
  Setting::fromText("target", target_, path_);
  variants_ = json.value("variants", std::vector<std::string>());
  linkParams_ = json.at("link_params");
  codegenVersion_ = json.at("codegen_version");
  keepsBytes_ = json.value("keep_bytes", false);
  hasCompactWeights_ = json.value("compact_weights", false);
  precision_ = json.value("precision", "float32");
  require(contains(split(kPrecision.words, " "), precision_), "there is no precision {}",
          quote(precision_));
  if (json.contains("plan")) plan_ = planFrom(json.at("plan"));
  grouping_ = json.value("grouping", GraphPlan());
  precedesMends_ = !json.contains("hone_version");
  for (const Json& task : json.at("tasks")) {
    const std::string status = task.at("status");
    const auto* match = std::ranges::find(kMatchNames, status);
    require(match != kMatchNames.end(), "there is no status {}", quote(status));
    Pin pin{join(task.at("trace").get<std::vector<std::string>>(), "\n"),
            static_cast<Match>(match - kMatchNames.begin())};
    if (pin.match != Match::Default) pin.record = recordFrom(task.at("record"));
    const std::string key = task.at("workload");
    require(pins_.emplace(std::pair(key, task.value("variant", 0)), std::move(pin)).second,
            "it pins workload {} twice", quote(key));
  }
}

void LockFile::complete(BuildRequest& request) const {
  if (request.targets.empty()) {
    request.targets = {Setting::fromText("target", target_, path_)};
    for (const std::string& variant : variants_)
      request.lockedVariants.push_back(Setting::fromText("target", variant, path_));
  }
  request.suggest(kPrecision, precision_);
  request.suggest(kKeepBytes, keepsBytes_ ? "1" : "0");
  request.suggest(kCompactWeights, hasCompactWeights_ ? "1" : "0");
}

std::optional<MeasuredPlan> LockFile::planFor(const PreparedModel& model) const {
  require(model.context.wordOf(kPrecision) == precision_,
          "{}: it was written for {}; leave out --precision, or write the lock again", path_,
          precision_);
  if (!plan_) return std::nullopt;
  const ModelKeys keys = keysOf(model.module.graph);
  require(keys.structure == plan_->keys.structure,
          "{}: its plan is for another model, or for other flags; write it again with --write-lock",
          path_);
  require(keys.weights == plan_->keys.weights,
          "{}: its plan is for other weights, so the error must be measured again; run hone tune "
          "with --max-error and --sample-inputs, and write the lock again",
          path_);
  return plan_;
}

Coverage LockFile::apply(const std::vector<Task>& tasks, const PreparedModel& model) const {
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
  return forAllVariants(
      model, [&](const Target& target, int variant) { return pinned(tasks, target, variant); });
}

Coverage LockFile::pinned(const std::vector<Task>& tasks, const Target& target, int variant) const {
  Coverage coverage;
  if (codegenVersion_ != kCodegenVersion) {
    coverage.warnings.push_back(
        path_ + ": it was written for another code generator, so the speed may differ");
  }
  for (const Task& task : tasks) {
    const SearchSpace space(*task.function, target);
    const Candidate standard = space.defaultCandidate();
    const auto found = pins_.find({task.workload.key, variant});
    if (found == pins_.end() && task.isMended && precedesMends_) {
      coverage.tasks.push_back(
          {.task = task,
           .trace = standard.trace,
           .estimatedCycles = task.weight * standard.features.estimatedCycles});
      coverage.noteReplacement(path_);
      continue;
    }
    require(found != pins_.end(),
            "{}: it has no schedule for {}, so the model or its flags have changed; write it again "
            "with --write-lock",
            path_, task.workload.name);
    const Pin& pin = found->second;
    Result<Candidate> candidate = replayStored(space, pin.trace, standard);
    require(static_cast<bool>(candidate),
            "{}: the trace of {} does not replay: {}; write the lock again", path_,
            task.workload.name, candidate.reason());
    coverage.tasks.push_back(
        {task, candidate->trace, pin.match, pin.record, path_,
         Miss{pin.match == Match::Exact ? "" : "it had no exact record when the lock was written"},
         task.weight * candidate->features.estimatedCycles});
  }
  return coverage;
}

}  // namespace hone
