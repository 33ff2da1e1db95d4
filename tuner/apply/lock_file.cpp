#include "tuner/apply/lock_file.h"

#include <filesystem>

#include "compiler/codegen/object.h"
#include "compiler/ops/op.h"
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

}  // namespace

Json describe(const AppliedTask& applied) {
  const Task& task = applied.task;
  Json entry{{"name", task.workload.name},
             {"workload", task.workload.key},
             {"weight", task.weight},
             {"status", nameOf(applied.match)}};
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

std::string LockFile::print(const Coverage& coverage, const PreparedModel& model) {
  Json tasks = Json::array();
  for (const AppliedTask& applied : coverage.tasks) {
    tasks.push_back(describe(applied));
    tasks.back()["trace"] = split(hone::print(applied.trace), "\n");
  }
  return printJson({{kMark, kVersion},
                    {"target", hone::print(model.target)},
                    {"link_params", model.context[kFuseLinkParams] != 0},
                    {"hone_version", Provenance::now().honeVersion},
                    {"codegen_version", kCodegenVersion},
                    {"tasks", tasks}},
                   true) +
         "\n";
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
  linkParams_ = json.at("link_params");
  codegenVersion_ = json.at("codegen_version");
  precedesMends_ = !json.contains("hone_version");
  for (const Json& task : json.at("tasks")) {
    const std::string status = task.at("status");
    const auto* match = std::ranges::find(kMatchNames, status);
    require(match != kMatchNames.end(), "there is no status {}", quote(status));
    Pin pin{join(task.at("trace").get<std::vector<std::string>>(), "\n"),
            static_cast<Match>(match - kMatchNames.begin())};
    if (pin.match != Match::Default) pin.record = recordFrom(task.at("record"));
    const std::string key = task.at("workload");
    require(pins_.emplace(key, std::move(pin)).second, "it pins workload {} twice", quote(key));
  }
}

Coverage LockFile::apply(const std::vector<Task>& tasks, const PreparedModel& model) const {
  require(withContext(path_, [&] { return parseTarget(target_); }).isSameAs(model.target),
          "{}: it is for --target {}; leave out --target, or write the lock again", path_,
          shellWord(target_));
  require(linkParams_ == (model.context[kFuseLinkParams] != 0),
          "{}: it was written with link-params {}; give --pass-config {}={:d}", path_,
          linkParams_ ? "on" : "off", kFuseLinkParams.name, linkParams_);
  Coverage coverage;
  if (codegenVersion_ != kCodegenVersion) {
    coverage.warnings.push_back(
        path_ + ": it was written for another code generator, so the speed may differ");
  }
  for (const Task& task : tasks) {
    const SearchSpace space(toProgram(*task.function), model.target);
    const Candidate standard = space.defaultCandidate();
    const auto found = pins_.find(task.workload.key);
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
