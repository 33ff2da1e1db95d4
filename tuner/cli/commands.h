#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/passes/pass_context.h"
#include "compiler/target/target.h"

namespace hone::cli {

constexpr int kBadUsage = 2;
constexpr int kReportedError = 4;

/// The flags that decide which tasks a model has. Tune and compile share them and their reading.
struct ModelFlags {
  std::string path;
  std::string inputShapes;
  std::string target = "llvm";
  std::vector<std::string> passConfig;
};

struct PreparedModel {
  Target target;
  PassContext context;
  Graph fused;
};

/// Fails if one of `outputs` is a data file of the model.
PreparedModel prepareModel(const ModelFlags& flags, const std::vector<std::string>& outputs);

/// Fails if writing `output` would destroy one of `inputs`, or cannot work.
void requireSeparateOutput(const std::string& output, const std::vector<std::string>& inputs);

void warn(const std::string& message);

struct TuneFlags {
  ModelFlags model;
  std::string database;
  int64_t trials = 0;  ///< 0 if not given, as are the seconds.
  double seconds = 0;
  double timeout = 10;
  uint64_t seed = 0;
  std::string tasks = "all";
  std::string tuner = "xgb";
};

struct CompileFlags {
  ModelFlags model;
  std::string output = "module.tar";
  std::vector<std::string> databases;
  bool requireTuned = false;
  std::string report;
  std::string moduleName = "default";
  std::vector<std::string> dumps;
};

struct RunFlags {
  std::string package;
  std::string inputs;
  std::string outputs;
  bool printTime = false;
  bool profile = false;
  int repeat = 10;
};

struct InspectFlags {
  std::string path;
  std::string inputShapes;
  bool operators = false;
};

struct StatsFlags {
  std::string database;
  bool json = false;
};

void tune(const TuneFlags& flags);
void compile(const CompileFlags& flags);
void run(const RunFlags& flags);
void inspect(const InspectFlags& flags);
void printStats(const StatsFlags& flags);

}  // namespace hone::cli
