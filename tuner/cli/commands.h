#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/support/process.h"
#include "tuner/session/outputs.h"
#include "tuner/session/session.h"

namespace hone {
struct ImportResult;
struct PairedTimes;
}  // namespace hone

namespace hone::cli {

constexpr int kBadUsage = 2;
constexpr int kReportedError = 4;

/// The flags that decide which tasks a model has. Tune and compile share them and their reading.
struct ModelFlags {
  std::string path;
  std::string format;
  std::string inputShapes;
  std::vector<std::string> dimensions;
  std::vector<std::string> states;
  bool keepsVariables = true;
  std::optional<int64_t> maxExtent;
  std::vector<std::string> inputValues;
  std::vector<std::string> outputNames;
  std::string signature;
  std::string target;  ///< These three as they were typed; `build` has what came of them.
  std::string executor;
  std::string runtime;
  BuildRequest build;
  std::string shellWords;  ///< The model and its flags, as a shell would take them again.
};

ImportOptions importOptionsOf(const ModelFlags& flags);
SourceModel loadModel(const ModelFlags& flags);

/// Fails if one of `outputs` is a data file of the model.
Session openSession(const ModelFlags& flags, const std::vector<std::string>& outputs,
                    decltype(PassContext::observer) onPass = {});

/// The command that tunes this model, under an error budget if there is one.
std::string commandToTune(const ModelFlags& flags, const std::optional<ErrorBudget>& budget,
                          const std::string& database);

void warn(const std::string& message);
void note(const std::string& message);

/// From now on, the first SIGINT, SIGTERM or SIGHUP only sets isInterrupted(); a second ends the
/// process.
void catchInterrupts();
bool isInterrupted();

void printImport(const ImportResult& result, std::FILE* stream);
void printModelTimes(const PairedTimes& times, const std::string& before, const std::string& after);

struct BudgetFlags {
  std::optional<double> maxError;
  std::optional<double> maxDivergence;

  std::optional<ErrorBudget> get() const { return ErrorBudget::of(maxError, maxDivergence); }
};

struct TuneFlags {
  ModelFlags model;
  std::string database;
  std::vector<std::string> records;
  int64_t trials = 0;  ///< 0 if not given, as are the seconds and the memory.
  double seconds = 0;
  std::string until;
  bool again = false;
  BudgetFlags budget;
  std::string sampleInputs;
  double timeout = 10;
  int number = 0;
  int repeat = 1;
  double minRepeatMs = 0;
  int earlyStopping = 0;
  bool usesBudget = false;
  int64_t workerMemory = 0;
  uint64_t seed = 0;
  std::string tasks = "all";
  std::string tuner = "xgb";
  std::string runner;
  std::string shard;
  std::string ray;
  int actorsPerNode = 1;
};

/// The next moment, in Unix time, at which local clocks show `HH:MM` or `HH:MM:SS`.
std::optional<double> nextClockTime(const std::string& text);

/// The inclusive ranges in `0,2,4-6`, `3-` or `-4`.
std::optional<std::vector<std::pair<int64_t, int64_t>>> parseRanges(const std::string& text);

struct CompileFlags {
  ModelFlags model;
  std::string output = "module.tar";
  std::vector<std::string> databases;
  std::string lock;
  std::string lockToWrite;
  bool requireTuned = false;
  BudgetFlags budget;
  std::string report;
  std::string moduleName = "default";
  std::vector<std::string> dumps;
  bool isStrict = false;
  std::string offloads;
  std::vector<std::string> printBefore;
  std::vector<std::string> printAfter;
  bool printPassTimes = false;
};

struct RunFlags {
  std::string package;
  std::string inputs;
  std::string outputs;
  bool printTime = false;
  bool profile = false;
  int repeat = 10;
  int number = 1;
  int printTop = 0;
  std::string fillMode;  ///< Empty unless it is given.
  std::string device = "cpu";
  std::string runner;
};

struct VerifyFlags {
  std::string package;
  ModelFlags model;  ///< Only its path, the inputs' values and the signature.
  std::string inputs;
  double tolerance = 1e-3;
  bool usesInterpreter = false;
  std::string runner;
};

struct InspectFlags {
  ModelFlags model;  ///< Only those of its import.
  bool operators = false;
  bool printIr = false;
};

/// For status, report and the db commands, each of which takes a few.
struct DatabaseFlags {
  std::string database;
  std::vector<std::string> sources;
  std::string output;
  bool json = false;
  bool all = false;
  bool force = false;
  bool dryRun = false;
  bool noMeasure = false;
  int best = 0;
  std::string workload;
  std::string runner;
  ModelFlags model;
};

void tune(const TuneFlags& flags);
void compile(const CompileFlags& flags);
void run(const RunFlags& flags);
void verify(const VerifyFlags& flags);
void inspect(const InspectFlags& flags);
void printStatus(const DatabaseFlags& flags);
void writeReport(const DatabaseFlags& flags);

void printStats(const DatabaseFlags& flags);
void listRecords(const DatabaseFlags& flags);
void importRecords(const DatabaseFlags& flags);
void exportRecords(const DatabaseFlags& flags);
void pruneRecords(const DatabaseFlags& flags);
void checkRecords(const DatabaseFlags& flags);
void revalidateRecords(const DatabaseFlags& flags);
void diffRecords(const DatabaseFlags& flags);

}  // namespace hone::cli
