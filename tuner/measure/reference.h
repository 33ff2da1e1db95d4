#pragma once

#include <map>
#include <optional>

#include "search/space.h"
#include "tuner/device/runner.h"
#include "tuner/measure/output_tiles.h"
#include "tuner/measure/rounding_range.h"

namespace hone {

/// Those of a model's `constants` that a Reference takes; the others become undefined.
std::vector<Tensor> constantsThatMatter(const Program& program, std::vector<Tensor> constants);

struct ReferenceOptions {
  /// A model's own values for the operands. They are taken for indices and for quantized
  /// arithmetic, where random ones would saturate every result.
  std::vector<Tensor> constants;
  double mostWork = HUGE_VAL;  ///< Of a larger program, only tiles are interpreted in advance.
  std::function<void()> beforeTile = [] {};  ///< A chance to cancel.
};

/// Seeded operands for one program, and the judge of a kernel's output for them.
///
/// An element is right if it is near the interpreter's, or within what other roundings could give.
/// Of a large program, the interpreter computes a sample. The first output that is right there
/// stands in for the rest, and the interpreter decides wherever another differs from it.
class Reference {
 public:
  /// `key` tells this program's buffers from others' in the worker.
  Reference(const Program& program, std::string key, uint64_t seed, ReferenceOptions options = {});
  Reference(const Reference&) = delete;

  /// Whether the next output that is right on the sample will stand in for the rest.
  bool awaitsStandIn() const { return awaitsStandIn_; }

  /// The arguments of `candidate`, with its constants packed as a build would. They refer to this
  /// object. The output starts out wrong in every element that is known.
  std::vector<RunArgument> argumentsFor(const Candidate& candidate);

  /// How the output with these bytes is wrong; empty if it is right.
  std::string mismatch(std::string_view bytes);

  /// If the last mismatch() found that rounding swamps the result, draws smaller operands and
  /// returns true. All arguments must then be asked for again.
  bool calmOperands();

 private:
  void drawOperands();
  void interpretInAdvance();
  void interpretTile(int64_t tile);
  double valueAt(const Tensor& output, int64_t element) const;
  bool isNear(const Tensor& output, int64_t element) const;
  bool isRight(const Tensor& output, int64_t element);
  void takeStandIn(const Tensor& output);
  Tensor valueOf(const Program& program, int stage, const std::string& key);

  Program program_;
  std::optional<NarrowRows> narrowRows_;  ///< Of the output.
  OutputTiles tiles_;
  double tolerance_;
  std::string key_;
  uint64_t seed_;
  ReferenceOptions options_;

  int calmings_ = 0;
  std::vector<Tensor> operands_;
  std::map<std::string, Tensor> derived_;  ///< Compile-time stages, before their layout.

  Tensor expected_;
  std::vector<bool> isInterpreted_;  ///< For each tile.
  bool awaitsStandIn_ = false;
  double typicalSize_ = 0;
  std::map<int64_t, RoundingRange> ranges_;  ///< By tile. They are seldom needed, and costly.
  bool isChaotic_ = false;
};

}  // namespace hone
