#pragma once

#include <map>
#include <optional>

#include "search/space.h"
#include "tuner/device/runner.h"

namespace hone {

/// Those of a model's `constants` that a Reference takes; the others become undefined.
std::vector<Tensor> constantsThatMatter(const Program& program, std::vector<Tensor> constants);

/// Seeded operands for one program, and the interpreter's result for them.
class Reference {
 public:
  /// `key` tells this program's buffers from others' in the worker. `constants` are a model's own
  /// values for the operands. They are taken for indices and for quantized arithmetic, where random
  /// ones would saturate every result.
  Reference(const Program& program, std::string key, uint64_t seed,
            const std::vector<Tensor>& constants = {});

  /// The arguments of `candidate`, with its constants packed as a build would. They refer to this
  /// object, and the output starts out wrong in every element.
  std::vector<RunArgument> argumentsFor(const Candidate& candidate);

  /// How `output` differs from the interpreter's; empty if only by rounding.
  std::string mismatch(std::string_view output) const;

 private:
  Tensor valueOf(const Program& program, int stage, const std::string& key);

  /// The most that an element changes when each rounding of a float falls on its other side.
  double largestStep() const;

  Program program_;
  std::string key_;
  std::vector<Tensor> operands_;
  Tensor expected_;
  double typicalSize_ = 0;
  mutable std::optional<double> largestStep_;  ///< Seldom needed, and costs two interpretations.
  std::map<std::string, Tensor> derived_;      ///< Compile-time stages, before their layout.
};

}  // namespace hone
