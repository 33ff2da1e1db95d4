// hone's C++ interface: load a model, extract its tasks, tune them into a database, and compile.
//
// Bad input and a broken environment throw hone::Error, whose kind a program can act on. Objects
// are cheap handles: copies share their state. Any thread may use any of them.
#pragma once

#include <hone/error.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace hone::v1 {

std::string version();

/// How a long call talks to its caller, on the caller's thread. If a hook throws, the call ends in
/// order and throws that on. A tuning job can then be resumed.
struct Hooks {
  std::function<void(const std::string&)> onWarning = {};
  std::function<void(const std::string&)> onNote = {};
  std::function<void()> poll = {};  ///< Called between short steps, as a chance to cancel.
};

class Model {
 public:
  struct State;
  explicit Model(std::shared_ptr<const State> state) : state(std::move(state)) {}
  std::shared_ptr<const State> state;  ///< Here and below, State is not part of the interface.
};

/// From `min` to `max`, both included.
struct Range {
  std::int64_t min = 0;
  std::int64_t max = 0;
};

/// What --input-shapes, --dim and the flags of the other names say.
struct LoadOptions {
  std::map<std::string, std::vector<std::int64_t>> inputShapes = {};
  std::map<std::string, Range> dims = {};
  std::vector<std::string> state = {};
  bool keepVariables = true;
  std::int64_t maxExtent = 0;  ///< 0 for none.
  std::map<std::string, std::string> inputValues = {};
  std::vector<std::string> outputNames = {};
  std::string signature = {};
};

/// Reads an ONNX or TFLite file.
Model load(const std::string& path, const LoadOptions& options = {}, const Hooks& hooks = {});

/// What the flags of the same names say. Records apply only if extractTasks() and compile() agree.
struct BuildOptions {
  std::string target = "llvm";
  std::string executor = {};
  std::string runtime = {};
  int optLevel = 3;
  std::map<std::string, std::string> passConfig = {};
  std::vector<std::string> disabledPasses = {};
  std::string crossCompiler = {};
  bool lastLogits = false;
};

/// One distinct fused function of a model, for one target.
class Task {
 public:
  std::string name() const;
  std::string workloadKey() const;
  std::string target() const;
  int weight() const;  ///< How often the model calls it.
  double flops() const;

  struct State;
  explicit Task(std::shared_ptr<const State> state) : state(std::move(state)) {}
  std::shared_ptr<const State> state;
};

std::vector<Task> extractTasks(const Model& model, const BuildOptions& options = {},
                               const Hooks& hooks = {});

/// Names a tuning database. Tuning and merging create a missing one; reading it is an error.
class Database {
 public:
  explicit Database(const std::string& path);

  const std::string& path() const { return path_; }
  std::int64_t recordCount() const;

  /// Adds all of the others' records or none, and returns how many were new.
  std::int64_t merge(const std::vector<Database>& others) const;

 private:
  std::string path_;
};

struct Progress {
  double seconds = 0;  ///< Like the trials, of the whole job.
  std::int64_t trials = 0;
  std::string task = {};      ///< The name of the last round's.
  double modelSeconds = 0;    ///< The weighted sum of the tasks' best times so far,
  double untunedSeconds = 0;  ///< and of their default schedules' times.
};

/// A job ends at the first limit that it reaches; without one, after 1000 trials.
struct TuneOptions {
  double seconds = 0;
  std::int64_t trials = 0;
  std::uint64_t seed = 0;
  bool again = false;       ///< Starts a further job if an equal one has finished.
  std::string runner = {};  ///< A shell command that starts hone-worker on another machine.
  std::function<void(const Progress&)> onProgress = {};  ///< A hook, called after each round.
  bool useBudget = false;  ///< Goes on even when no task seems to have anything left to gain.
  /// With an error budget, the job also chooses the arithmetic of each layer. It is the relative L2
  /// distance from float32, of the worst output on the worst sample.
  std::optional<double> maxError = {};
  /// A folder of real inputs, with one .npz file for each run. They measure the error, and show
  /// which shapes are common. With state, a folder is one stream, and so is each subfolder. With
  /// them, the tasks must be of one model.
  std::string sampleInputs = {};
  /// A budget in place of `maxError`: the mean Kullback-Leibler divergence from float32, in nats,
  /// of the softmax over the first output's last axis.
  std::optional<double> maxDivergence = {};
};

/// The tasks may be of several models, but must have one target. An equal call resumes the job.
void tuneTasks(const std::vector<Task>& tasks, const Database& database,
               const TuneOptions& options = {}, const Hooks& hooks = {});

struct TensorInfo {
  std::string name = {};
  std::string dtype = {};                ///< As NumPy spells it.
  std::vector<std::int64_t> shape = {};  ///< With -1 for an axis that varies.
};

using Shapes = std::vector<std::vector<std::int64_t>>;

struct GenerateOptions {
  std::optional<std::int64_t> maxTokens = {};  ///< Without it, a text ends where the cache is full.
  /// 0 takes the likeliest token. So does leaving it out, unless one of the next two is set.
  std::optional<double> temperature = {};
  std::int64_t topK = 0;  ///< Draws among this many of the likeliest tokens; 0 for all.
  double topP = 1;        ///< Of those, among the fewest that have this share of the probability.
  std::optional<std::uint64_t> seed = {};
  std::vector<std::int64_t> stopTokens = {};  ///< Each ends the text, and is left out of it.
};

/// The tokens that follow a prompt, each computed when it is asked for.
class Generation {
 public:
  /// Nothing at the end.
  std::optional<std::int64_t> next() const;

  struct State;
  explicit Generation(std::shared_ptr<State> state) : state(std::move(state)) {}
  std::shared_ptr<State> state;
};

/// A compiled model.
class Module {
 public:
  std::vector<TensorInfo> inputs() const;
  std::vector<TensorInfo> outputs() const;

  /// Dense row-major buffers in the model's order. An output must not overlap another buffer. Calls
  /// from several threads run side by side, or take turns if the model has state.
  void run(std::span<const void* const> inputs, std::span<void* const> outputs) const;

  /// For a model with ranges: the shapes that the next run gives, with the bound of each extent
  /// that depends on data.
  Shapes outputShapes(const Shapes& inputShapes) const;
  /// That run. It returns the shapes that it has filled, densely from the start of each buffer.
  Shapes runShaped(const Shapes& inputShapes, std::span<const void* const> inputs,
                   std::span<void* const> outputs) const;

  /// Gives the state its first values again, or keeps the first `length` rows of each cache.
  void reset() const;
  void truncate(std::int64_t length) const;

  /// For a language model. `tokens` are the whole text so far, and replace what the state held.
  /// Their start is not computed again if an earlier Generation has left it in the cache.
  Generation generate(std::span<const std::int64_t> tokens,
                      const GenerateOptions& options = {}) const;

  /// The CPU whose code runs here. Empty if the target had no variants.
  std::string variant() const;

  /// Writes the package.
  void save(const std::string& path) const;

  struct State;
  explicit Module(std::shared_ptr<State> state) : state(std::move(state)) {}
  std::shared_ptr<State> state;
};

struct CompileOptions {
  std::vector<Database> databases = {};  ///< For each task, the first with a record wins.
  bool requireTuned = false;
  std::string moduleName = "default";
  std::optional<double> maxError = {};       ///< Takes the fastest measured plan that keeps to it.
  std::optional<double> maxDivergence = {};  ///< The same for the other kind of budget.
};

Module compile(const Model& model, const BuildOptions& build = {},
               const CompileOptions& options = {}, const Hooks& hooks = {});

/// Reads a package. It holds native code, so load only those that you trust.
Module loadModule(const std::string& path);

struct EngineOptions {
  std::string target = "llvm";
  int threads = 0;  ///< Of one run; 0 for the target's.
  /// The records to apply, and where to tune into. By default, in the user's data folder.
  std::string database = {};
  std::optional<double> maxError = {};  ///< A budget applies once a job has measured it.
  std::optional<double> maxDivergence = {};
  std::map<std::string, Range> dims = {};  ///< The ranges to start from.
};

/// An input or an output, as the model declares it.
struct Port : TensorInfo {
  bool hasRank = true;
  std::vector<std::string> axisNames = {};  ///< Empty for an axis that is fixed, or has no name.
};

struct ModelMetadata {
  std::string producer = {};
  std::string graphName = {};
  std::string domain = {};
  std::string description = {};
  std::string graphDescription = {};
  std::int64_t version = 0;
  std::map<std::string, std::string> properties = {};
};

/// A dense row-major tensor.
struct Array : TensorInfo {
  std::shared_ptr<void> data = {};
};

/// Runs a model on any shapes. It compiles as they come, first quickly and then better in the
/// background, and keeps its builds in the user's cache. Calls from several threads run side by
/// side, or take turns if the model has state.
class Engine {
 public:
  std::vector<Port> inputs() const;
  std::vector<Port> outputs() const;
  ModelMetadata metadata() const;

  /// Takes dense row-major buffers in the model's order. An output that is a sequence gives an
  /// array for each of its tensors, named `NAME.0` and so on.
  std::vector<Array> run(const Shapes& inputShapes, std::span<const void* const> inputs,
                         const Hooks& hooks = {}) const;

  /// Gives the memory of an output. After a failed attempt it is asked again, from the first on.
  using Allocator = std::function<void*(int position, const TensorInfo&, std::size_t bytes)>;
  /// The same run into the caller's memory. It returns the number of arrays.
  int run(const Shapes& inputShapes, std::span<const void* const> inputs, const Allocator& allocate,
          const Hooks& hooks = {}) const;

  /// Until the background has built the best code for the runs so far.
  void wait(const Hooks& hooks = {}) const;

  /// To tune, give tuneTasks() the tasks for the input shapes of some typical runs, and this
  /// database. Then call applyRecords().
  std::vector<Task> tasksFor(const std::vector<Shapes>& runs, const Hooks& hooks = {}) const;
  Database database() const;
  void applyRecords(const Hooks& hooks = {}) const;

  /// Writes one package that takes all the shapes that have run, with the records and the metadata.
  void save(const std::string& path, const Hooks& hooks = {}) const;

  struct State;
  explicit Engine(std::shared_ptr<State> state) : state(std::move(state)) {}
  std::shared_ptr<State> state;
};

/// Reads an ONNX or TFLite file, or a package. A package is never compiled again.
Engine openEngine(const std::string& path, const EngineOptions& options = {},
                  const Hooks& hooks = {});
/// The same for the bytes of a model that has no data files.
Engine openEngineOn(std::string_view model, const EngineOptions& options = {},
                    const Hooks& hooks = {});

}  // namespace hone::v1
#pragma GCC visibility pop

// Within hone, the short names belong to its private types.
#ifndef HONE_INTERNAL
namespace hone {
using namespace v1;
}
#endif
