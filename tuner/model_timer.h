#pragma once

#include <optional>

#include "compiler/runtime/module.h"
#include "database/database.h"
#include "extract/tasks.h"

namespace hone {

/// Seconds of whole runs. The two lists are paired as they were interleaved.
struct ModelTimes {
  std::vector<double> untuned;
  std::vector<double> tuned;
};

/// Times a whole model, which shows what the sum of its kernels cannot: their effect on each other.
class ModelTimer {
 public:
  /// Builds and runs the untuned model. The arguments must outlive this object.
  ModelTimer(const Graph& fused, const PassContext& context, const Target& target);

  /// About how long compare() will take.
  double expectedSeconds() const { return expectedSeconds_; }

  /// Builds the model with the records of `database`, and runs the two in turn.
  ModelTimes compare(const std::string& database);

 private:
  Module build(std::vector<Database> databases) const;
  double time(Module& module) const;

  const Graph& fused_;
  const PassContext& context_;
  const Target& target_;
  std::optional<Module> untuned_;
  std::vector<Tensor> inputs_;
  double expectedSeconds_ = 0;
};

}  // namespace hone
