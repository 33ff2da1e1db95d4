#pragma once

#include <map>

#include "compiler/codegen/object.h"
#include "tuner/apply/apply_best.h"

namespace hone {

struct BuiltKernel {
  Schedule schedule;
  Kernel kernel;
  CompiledKernel code;
  double estimatedCycles = 0;
  std::optional<Trial> record;  ///< If it has an exact one.
};

/// The code of many functions for one target, with the best schedules that a database has.
class KernelSet {
 public:
  /// `poll` is called on this thread, and may throw to cancel.
  KernelSet(const std::vector<std::shared_ptr<const Graph>>& functions, Target target,
            Point typical, const PassContext& context, Database& database,
            const std::function<void()>& poll);

  /// The run that the kernels are chosen for.
  const Point& typical() const { return typical_; }
  const Target& target() const { return target_; }
  const BuiltKernel& operator[](const Graph& function) const;
  std::vector<const CompiledKernel*> code() const;

 private:
  Target target_;
  Point typical_;
  std::map<std::string, std::optional<BuiltKernel>> kernels_;  ///< By the text of the function.
};

}  // namespace hone
