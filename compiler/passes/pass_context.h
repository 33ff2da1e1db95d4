#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "compiler/graph/ir_module.h"
#include "compiler/rounding/rounded_weights.h"

namespace hone {

struct PassOption {
  enum class Type : uint8_t { Bool, Integer, Word };

  std::string_view name;
  Type type = Type::Bool;
  int64_t initial = 0;
  int64_t lowest = 0;
  int64_t highest = 1;
  std::string_view help;
  std::string_view words;  ///< Between spaces. A Word is stored as its position among them.
};

inline constexpr PassOption kFuseMaxDepth{"relay.FuseOps.max_depth",
                                          PassOption::Type::Integer,
                                          256,
                                          1,
                                          1024,
                                          "the most operators in one fused function"};
inline constexpr PassOption kFuseLinkParams{
    .name = "relay.FuseOps.link_params",
    .help = "keep constants inside fused functions, and so inside the library"};

inline constexpr PassOption kDisableVectorize{
    .name = "tir.disable_vectorize",
    .help = "for the c target, keep the host's C compiler from vectorizing"};

inline constexpr PassOption kCheckIndices{
    .name = "hone.check_indices",
    .initial = 1,
    .help = "end a run with an error at a bad index, length or divisor; --no-check-indices sets 0"};

inline constexpr PassOption kPrecision{
    .name = "hone.precision",
    .type = PassOption::Type::Word,
    .help = "the arithmetic of all products, as --precision gives it",
    .words = "float32 int16 int8 bfloat16 float16"};

inline constexpr PassOption kLastLogits{
    .name = "hone.last_logits",
    .help = "compute the first output for its last position alone; --last-logits sets 1"};

std::span<const PassOption> passOptions();

/// The choices for one model: an option for each site at which a pass offers several. A site that
/// is left out gets what its pass prefers.
using SiteChoices = std::map<std::string, std::string>;

/// The options of the passes. Tuning and compiling must use equal ones to see the same tasks.
class PassContext {
 public:
  PassContext() = default;

  /// From `NAME=VALUE` settings. Fails on an unknown name, a bad value or a contradiction.
  explicit PassContext(const std::vector<std::string>& settings);

  int64_t operator[](const PassOption& option) const;

  std::string wordOf(const PassOption& option) const;

  /// The chosen option for `site`, or else `preferred`. Fails unless that is among `options`.
  std::string choose(const std::string& site, const std::vector<std::string>& options,
                     const std::string& preferred) const;

  /// Copies the executor's link-params here. Fails if both were given, and disagree.
  void followExecutor(const Setting& executor);

  bool enables(std::string_view pass, int level) const;

  int optLevel = 3;
  std::vector<std::string> disabledPasses;
  std::vector<Setting> codegens;
  SiteChoices choices;
  /// Gives the weights of a site in blocks. Without it, each takes its nearest code.
  std::function<RoundedWeights(const std::string& site, const std::string& option,
                               const Tensor& weights, int64_t bits)>
      rounder;
  /// Called before and after each pass that runs.
  std::function<void(std::string_view pass, bool isAfter, const IrModule&)> observer;

 private:
  std::map<std::string_view, int64_t> values_;
};

}  // namespace hone
