#include "tuner/session/tuning.h"

#include <filesystem>

#include "database/exchange.h"
#include "tuner/api/state.h"

namespace hone::v1 {
namespace {

/// Turns the caller's first exception into an interrupt, so that the job ends in order.
class Shield {
 public:
  void call(const std::function<void()>& callersCode) {
    try {
      if (!thrown_) callersCode();
    } catch (...) {
      thrown_ = std::current_exception();
    }
  }

  /// A runner asks at every request, and Python would have to hand over its lock each time.
  bool isInterrupted(const std::function<void()>& poll) {
    constexpr double kPollSeconds = 0.05;
    if (poll && Clock::now() >= nextPoll_) {
      call(poll);
      nextPoll_ = secondsFromNow(kPollSeconds);
    }
    return thrown_ != nullptr;
  }

  void rethrow() const {
    if (thrown_) std::rethrow_exception(thrown_);
  }

 private:
  std::exception_ptr thrown_;
  Clock::time_point nextPoll_;
};

class ShieldedFleet : public Fleet {
 public:
  ShieldedFleet(Fleet& fleet, Shield& shield) : fleet_(fleet), shield_(shield) {}

  void send(int node, const std::string& message) override {
    shield_.call([&] { fleet_.send(node, message); });
  }

  std::optional<FleetEvent> receive(double seconds) override {
    std::optional<FleetEvent> event;
    shield_.call([&] { event = fleet_.receive(seconds); });
    return event;
  }

  void dismiss(int node) override {
    shield_.call([&] { fleet_.dismiss(node); });
  }

 private:
  Fleet& fleet_;
  Shield& shield_;
};

/// A workload that several models share is tuned once, with all their weight.
JobSpec specFor(const std::vector<Task>& tasks) {
  const Session& first = *tasks[0].state->session;
  JobSpec spec{.target = first.target(), .session = &first, .request = {.model = first.path()}};
  std::map<std::string, int> numbers;
  for (const Task& handle : tasks) {
    const auto& [task, session] = *handle.state;
    require(session->target().isSameAs(spec.target),
            "the tasks are for both {} and {}; tune each target's in a call of its own",
            print(spec.target), handle.target());
    if (session.get() != &first) spec.session = nullptr;
    const auto [entry, isNew] = numbers.try_emplace(task.workload.key, count(spec.tasks));
    if (isNew) spec.tasks.push_back(task);
    if (!isNew) spec.tasks[entry->second].weight += task.weight;
  }
  return spec;
}

Progress progressOf(const TuneStatus& status) {
  return {status.seconds, status.trials, status.tasks[status.latest].name, status.modelSeconds(),
          status.untunedModelSeconds()};
}

void connect(JobSpec& spec, Shield& shield, const TuneOptions& options, const Hooks& hooks) {
  spec.options.isInterrupted = [&] { return shield.isInterrupted(hooks.poll); };
  spec.options.onRound = [&](const TuneStatus& status) {
    shield.call([&] { callIfSet(options.onProgress, progressOf(status)); });
  };
  spec.options.onWarning = [&](const std::string& text) {
    shield.call([&] { callIfSet(hooks.onWarning, text); });
  };
  spec.onRemark = [&](const std::string& text) {
    shield.call([&] { callIfSet(hooks.onNote, text); });
  };
  spec.onProgress = spec.onRemark;
  spec.onModelTimes = [say = spec.onRemark](const PairedTimes& times) {
    say(fmt::format("The whole model takes {:.3f} ms untuned, and {:.3f} ms tuned.",
                    1e3 * median(times.before), 1e3 * median(times.after)));
  };
  spec.onStart = [warn = spec.options.onWarning](RunningJob& job) {
    if (job.start() != RunningJob::Start::Finished) return;
    warn(
        "this job has finished before, so nothing was measured; to go on from its records, set "
        "'again' or give another budget");
  };
}

Customs shieldedCustoms(const Extensions& extensions, Shield& shield, const std::string& task) {
  Customs customs{.keepsRules = extensions.keepsRules};
  if (extensions.space) {
    customs.space = [&](Sketch& sketch) {
      std::string refusal = "the job is ending";
      shield.call([&] { refusal = extensions.space(sketch); });
      return refusal;
    };
  }
  if (extensions.rank) {
    customs.rank = [&extensions, &shield, task](const std::vector<Candidate>& candidates) {
      std::vector<double> times(candidates.size(), 1);
      shield.call([&] { times = extensions.rank(task, candidates); });
      return times;
    };
  }
  return customs;
}

void extend(JobSpec& spec, Shield& shield, const Extensions& extensions) {
  spec.request.settings += extensions.identity;
  spec.options.customsFor = [&](const hone::Task& task) {
    return shieldedCustoms(extensions, shield, task.workload.name);
  };
  spec.options.onTrial = [&](const hone::Task& task, const Trial& trial) {
    shield.call([&] { callIfSet(extensions.onTrial, task.workload.name, trial); });
  };
}

}  // namespace

Database::Database(const std::string& path) {
  require(!path.empty(), "a database needs a path");
  path_ = std::filesystem::absolute(path);
}

std::int64_t Database::recordCount() const {
  const DatabaseStats stats = hone::Database(path_, hone::Database::Mode::Read).stats();
  return stats.trials + stats.seeds;
}

std::vector<std::string> pathsOf(const std::vector<Database>& databases) {
  std::vector<std::string> paths(databases.size());
  std::ranges::transform(databases, paths.begin(), &Database::path);
  return paths;
}

std::int64_t Database::merge(const std::vector<Database>& others) const {
  std::int64_t added = 0;
  for (const ImportResult& result : importFiles(pathsOf(others), path_)) added += result.added;
  return added;
}

void tuneCustom(const std::vector<Task>& tasks, const Database& database,
                const TuneOptions& options, const Extensions& extensions, Fleet* fleet,
                const Hooks& hooks) {
  require(options.seconds >= 0 && options.trials >= 0, "a budget cannot be negative");
  // An empty share of some tasks still leaves a database to merge.
  if (tasks.empty()) return void(hone::Database(database.path(), hone::Database::Mode::Write));
  JobSpec spec = specFor(tasks);
  spec.errorBudget = ErrorBudget::of(options.maxError, options.maxDivergence);
  spec.sampleInputs = options.sampleInputs;
  spec.database = database.path();
  spec.request.budget = {options.trials, options.seconds};
  spec.request.again = options.again;
  spec.options.seed = options.seed;
  spec.options.usesBudget = options.useBudget;
  spec.worker.command = options.runner;
  Shield shield;
  connect(spec, shield, options, hooks);
  extend(spec, shield, extensions);
  std::optional<ShieldedFleet> shielded;
  if (fleet != nullptr) spec.fleet = &shielded.emplace(*fleet, shield);
  try {
    runJob(std::move(spec));
  } catch (const WorkerUnreachable& error) {
    shield.rethrow();
    throw Error(error.what(), ErrorKind::System);
  } catch (...) {
    shield.rethrow();
    throw;
  }
  shield.rethrow();
}

void tuneTasks(const std::vector<Task>& tasks, const Database& database, const TuneOptions& options,
               const Hooks& hooks) {
  tuneCustom(tasks, database, options, {}, nullptr, hooks);
}

}  // namespace hone::v1
