#include "tuner/engine/builds.h"

#include <unistd.h>

#include <filesystem>
#include <thread>

#include "compiler/support/fork_safety.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"
#include "tuner/engine/background.h"
#include "tuner/engine/build_process.h"
#include "tuner/session/extents.h"

namespace hone {
namespace {

constexpr std::chrono::milliseconds kWaitingTime(10);

/// The same caller, who is told `reason` once the wait has grown long.
Caller explaining(const Caller& caller, std::string reason) {
  constexpr double kPatienceSeconds = 2;
  const auto untold = std::make_shared<std::string>(std::move(reason));
  return {caller.listener, [&caller, untold, start = Clock::now()] {
            caller.poll();
            if (!untold->empty() && secondsSince(start) > kPatienceSeconds)
              caller.listener.onWarning(std::exchange(*untold, ""));
          }};
}

std::string describeShapes(const Declaration& declaration, const Shapes& shapes) {
  constexpr int kMostNamed = 3;
  std::vector<std::string> parts;
  for (int i = 0; i < std::min(count(shapes), kMostNamed); ++i)
    parts.push_back(printable(declaration.inputs[i].name) + ":" + print(shapes[i]));
  return join(parts, " ") + (count(shapes) > kMostNamed ? " ..." : "");
}

bool holdsAll(const std::optional<ShapeBounds>& bounds, const std::vector<Shapes>& runs) {
  return bounds && std::ranges::all_of(runs, [&](const Shapes& run) { return bounds->holds(run); });
}

}  // namespace

std::string folderOfRecords() { return userFolder("XDG_DATA_HOME", ".local/share") + "/sessions"; }

Builds::Builds(const std::string& path, const OpenFiles& given, EngineSettings settings)
    : settings_(std::move(settings)),
      files_(path, given, Cache::ofUser()),
      axes_(files_.declaration()),
      store_(files_.folder()) {
  std::erase_if(settings_.customOperators, [&](const auto& custom) {
    return !files_.declaration().operators.contains(custom.first);
  });
  settings_.database = settings_.database.empty()
                           ? fmt::format("{}/{}.db", folderOfRecords(), files_.graphHash())
                           : std::filesystem::absolute(settings_.database).string();
}

Builds::~Builds() { cancelBackgroundJobs(this); }

void Builds::start() {
  auto records = std::make_shared<const SessionRecords>(SessionRecords::read(database()));
  std::unique_lock lock = lockBriefly();
  std::swap(records_, records);
  lock.unlock();
  recallBuilds();
}

std::shared_ptr<const SessionRecords> Builds::records() const {
  const auto lock = lockBriefly();
  return records_;
}

BuildRef Builds::describe(ImportOptions extents, bool isQuick) const {
  if (!extents.maxExtent) extents.maxExtent = Attempts().maxExtent;
  Build build{{files_.path(), settings_.target, *records(), settings_.budget,
               files_.folder().cache(), std::move(extents), isQuick, !axes_.empty(),
               settings_.customOperators}};
  build.bounds = axes_.boundsOf(build.order.extents).value_or(ShapeBounds());
  build.key = build.order.key();
  return std::make_shared<const Build>(std::move(build));
}

std::string Builds::keyOfNote() const {
  return describe({.dimensions = settings_.dimensions}, false)->key + " builds";
}

// Operators of the user's own could be defined otherwise the next time, so their builds are not
// kept.
void Builds::recallBuilds() {
  if (!settings_.customOperators.empty()) return;
  for (const Json& noted : files_.folder().recall(keyOfNote()).value_or(Json::array()))
    list_.put({describe(extentsFromJson(noted.at(0)), noted.at(1)), nullptr, true});
}

void Builds::noteBuilds() {
  if (!settings_.customOperators.empty()) return;
  Json all = Json::array();
  for (const BuildRef& build : list_.builds()) {
    const Json noted{extentsAsJson(build->order.extents), build->order.isQuick};
    // They are put back one by one, and a full build goes first.
    all.insert(build->order.isQuick ? all.end() : all.begin(), noted);
  }
  files_.folder().note(keyOfNote(), all);
}

void Builds::adopt(const BuildList::Entry& entry) {
  list_.put(entry);
  if (!entry.build->order.isQuick) list_.unloadUnlike(entry.module);
  noteBuilds();
}

void Builds::drop(const BuildRef& build) {
  list_.drop(build);
  noteBuilds();
}

BuildList::Entry Builds::loadCached(const BuildRef& build) {
  std::optional<Package> package =
      settings_.customOperators.empty() ? store_.find(build->key) : std::nullopt;
  if (!package) return {build};
  const auto module = std::make_shared<SharedModule>(std::move(*package));
  module->load();
  return {build, module, true};
}

BuildList::Entry Builds::findLoaded(const Shapes& shapes, const Attempts& attempts) {
  const auto suits = [&](const Build& build) {
    return build.bounds.holds(shapes) && build.order.extents.maxExtent >= attempts.maxExtent &&
           !contains(attempts.refusedKeys, build.key) &&
           !(attempts.needsFixedShapes && varies(build.order.extents));
  };
  for (;;) {
    BuildList::Entry entry = list_.find(suits);
    if (!entry.build || entry.module) return entry;
    entry = loadCached(entry.build);
    if (entry.module) {
      list_.put(entry);
      return entry;
    }
    list_.drop(entry.build);
  }
}

BuildList::Entry Builds::obtain(const BuildRef& build, const Caller& caller,
                                const std::function<ListedPackage(const OpenFiles&)>& make) {
  if (BuildList::Entry cached = loadCached(build); cached.module) return cached;
  ListedPackage built;
  files_.whileUnchanged([&](const OpenFiles& files) { built = make(files); });
  const Package shared = store_.share(std::move(built));
  BuildList::Entry entry{build, std::make_shared<SharedModule>(shared)};
  entry.module->load();
  if (!settings_.customOperators.empty()) return entry;
  try {
    store_.keep(build->key, shared);
    entry.isCached = true;
  } catch (const Error& error) {
    caller.listener.onWarning(fmt::format(
        "the build is not kept: {}; set HONE_CACHE_DIR to a writable folder", error.what()));
  }
  return entry;
}

BuildList::Entry Builds::buildHere(const BuildRef& build, const Caller& caller,
                                   const Session* opened) {
  const BuildOrder& order = build->order;
  return obtain(build, caller, [&](const OpenFiles& files) {
    return order.build(
        files, opened != nullptr ? *opened : order.open(files, order.extents, caller), caller);
  });
}

PlannedRanges Builds::plan(RangeRequest request, const Caller& caller) const {
  const BuildOrder order = describe({}, false)->order;
  std::optional<PlannedRanges> planned;
  files_.whileUnchanged([&](const OpenFiles& files) {
    request.open = [&](const ImportOptions& extents) { return order.open(files, extents, caller); };
    planned = planRanges(axes_, request);
  });
  return std::move(planned.value());
}

/// Of several callers or processes that need a build, one makes it and the others find it.
std::shared_ptr<void> Builds::takeTurnToBuild(const Caller& caller) {
  const auto claim = [&] {
    const auto lock = lockBriefly();
    return std::exchange(buildingProcess_, getpid()) != getpid();
  };
  for (; !claim(); std::this_thread::sleep_for(kWaitingTime)) caller.poll();
  const auto fileLock = std::make_shared<std::shared_ptr<const UnnamedFile>>();
  std::shared_ptr<void> turn(nullptr, [this, fileLock](void*) {
    fileLock->reset();
    const auto lock = lockBriefly();
    buildingProcess_ = 0;
  });
  *fileLock = files_.folder().lock(keyOfNote(), caller.poll);
  return turn;
}

BuildList::Entry Builds::forRun(const Shapes& shapes, const Attempts& attempts,
                                const Caller& caller) {
  if (BuildList::Entry entry = findLoaded(shapes, attempts); entry.module) return entry;
  const Caller waiting = explaining(
      caller, fmt::format("{}: this call waits for the compiler, since no build takes {} yet",
                          files_.path(), describeShapes(files_.declaration(), shapes)));
  const std::shared_ptr<void> turn = takeTurnToBuild(waiting);
  recallBuilds();
  if (BuildList::Entry entry = findLoaded(shapes, attempts); entry.module) return entry;
  const DimensionRanges given =
      attempts.needsFixedShapes ? axes_.extentsOf({shapes}).dimensions : settings_.dimensions;
  const auto [extents, session] = plan({{shapes}, given, attempts.maxExtent}, waiting);
  const BuildRef build = describe(extents, varies(extents) && settings_.customOperators.empty());
  BuildList::Entry entry = buildHere(build, waiting, &session);
  adopt(entry);
  waiting.poll();
  entry.isNew = true;
  return entry;
}

void Builds::noteSuccess(const BuildRef& build, const Shapes& shapes) {
  std::unique_lock lock = lockBriefly();
  seen_.add(shapes);
  if (!build->order.isQuick) return;
  Demand& demand = demands_[build->key];
  const bool isNew = demand.runs.add(shapes);
  // Beside a build that is in use, one odd request is not worth another.
  const bool isFirst = seen_.runs().size() == 1;
  if (++demand.count == 1 && !isFirst) return;
  BuildRef full = demand.full;
  if (isNew || !full || !full->bounds.holds(shapes)) {
    std::vector<Shapes> served{shapes};
    served.insert(served.end(), demand.runs.runs().begin(), demand.runs.runs().end());
    lock.unlock();
    full = describe(fullExtentsFor(*build, served), false);
    lock.lock();
    demands_[build->key].full = full;
  }
  if (failedKeys_.contains(full->key)) return;
  lock.unlock();
  buildLater(*build, full);
}

/// Those of a job, if they take the latest run, which comes first. Otherwise the quick build's own,
/// with each dimension fixed that has always had one extent.
ImportOptions Builds::fullExtentsFor(const Build& quick, const std::vector<Shapes>& served) const {
  ImportOptions extents = quick.order.extents;
  const std::vector<BuildRef> builds = list_.builds();
  for (const ImportOptions& tuned : quick.order.records.tunedExtents) {
    const BuildRef build = describe(tuned, false);
    // If it is built already, it has refused this run.
    const bool isBuilt = std::ranges::count(builds, build->key, &Build::key) > 0;
    if (build->bounds.holds(served[0]) && !isBuilt) return tuned;
  }
  for (const SeenDimension& dimension : axes_.dimensionsOf(extents, served)) {
    const auto differs = [&](const BuildRef& other) {
      const DimensionRanges& ranges = other->order.extents.dimensions;
      return !other->order.isQuick && ranges.contains(dimension.name) &&
             ranges.at(dimension.name) != dimension.seen;
    };
    if (dimension.seen.lowest == dimension.seen.highest &&
        !settings_.dimensions.contains(dimension.name) && std::ranges::none_of(builds, differs))
      extents.dimensions[dimension.name] = dimension.seen;
  }
  return extents;
}

void Builds::buildLater(const Build& quick, const BuildRef& full) {
  if (std::ranges::count(list_.builds(), full->key, &Build::key) > 0) return;
  const auto keepIn = [](std::vector<std::string>& messages) {
    return [&messages](const std::string& text) {
      const auto lock = lockBriefly();
      messages.push_back(text);
    };
  };
  const auto run = [this, quickKey = quick.key, full, keepIn](const std::function<void()>& poll) {
    const Caller caller{{keepIn(warnings_), keepIn(notes_)}, poll};
    try {
      const auto fileLock = files_.folder().lock(full->key, poll);
      adopt(obtain(full, caller, [&](const OpenFiles& files) {
        return buildInProcess(full->order, files, caller);
      }));
      const auto lock = lockBriefly();
      demands_[quickKey].count = 0;
    } catch (const std::exception& error) {
      caller.listener.onWarning(fmt::format(
          "{}: the quick build stays, since a better one failed: {}", files_.path(), error.what()));
      const auto lock = lockBriefly();
      failedKeys_.insert(full->key);
    }
  };
  startInBackground({this, quick.key, full->key, run});
}

void Builds::passOnMessages(const Caller& caller) {
  std::unique_lock lock = lockBriefly();
  const std::vector<std::string> warnings = std::exchange(warnings_, {});
  const std::vector<std::string> notes = std::exchange(notes_, {});
  lock.unlock();
  std::ranges::for_each(warnings, std::cref(caller.listener.onWarning));
  std::ranges::for_each(notes, std::cref(caller.listener.onNote));
}

void Builds::wait(const Caller& caller) {
  for (; hasBackgroundJobs(this); std::this_thread::sleep_for(kWaitingTime)) caller.poll();
  passOnMessages(caller);
}

Session Builds::openToTune(const std::vector<Shapes>& runs, const Caller& caller) {
  require(!runs.empty(), "tuning needs the shapes of at least one run");
  int64_t maxExtent = Attempts().maxExtent;
  for (const BuildRef& build : list_.builds())
    maxExtent = std::max(maxExtent, build->order.extents.maxExtent.value_or(0));
  for (const Shapes& run : runs) axes_.requireFit(run);
  // A build beside the job would disturb its timings.
  cancelBackgroundJobs(this);
  if (database().starts_with(folderOfRecords() + "/")) {
    withContext("set XDG_DATA_HOME to a folder that you can write, or give the session a database",
                [] { makePrivateFolder(folderOfRecords()); });
  }
  return plan({runs, settings_.dimensions, maxExtent, true}, caller).session;
}

void Builds::applyRecords(const Caller& caller) {
  cancelBackgroundJobs(this);
  const std::shared_ptr<void> turn = takeTurnToBuild(caller);
  const std::vector<BuildRef> before = list_.builds();
  start();
  const std::vector<ImportOptions> tuned = records()->tunedExtents;
  const auto latest =
      std::ranges::find_if(tuned, [&](const auto& one) { return axes_.boundsOf(one).has_value(); });
  if (latest == tuned.end()) return;
  const BuildList::Entry entry = buildHere(describe(*latest, false), caller);
  for (const BuildRef& build : before) list_.drop(build);
  adopt(entry);
}

Package Builds::forAllRuns(const Caller& caller) {
  std::unique_lock lock = lockBriefly();
  const std::vector<Shapes> runs = seen_.runs();
  lock.unlock();
  std::vector<ImportOptions> candidates = records()->tunedExtents;
  const std::vector<BuildRef> builds = list_.builds();
  for (const bool isQuick : {true, false}) {
    for (const BuildRef& build : builds) {
      if (build->order.isQuick == isQuick) candidates.push_back(build->order.extents);
    }
  }
  if (runs.empty()) candidates.push_back({.dimensions = settings_.dimensions});
  for (const ImportOptions& extents : candidates) {
    if (holdsAll(axes_.boundsOf(extents), runs))
      return gathered(buildHere(describe(extents, false), caller).module->package());
  }
  require(!runs.empty(), "{}: the session has no ranges yet; run it first, or give it dims",
          files_.path());
  const auto [extents, session] = plan({runs, settings_.dimensions, Attempts().maxExtent}, caller);
  return gathered(buildHere(describe(extents, false), caller, &session).module->package());
}

}  // namespace hone
