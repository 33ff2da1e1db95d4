#pragma once

#include "compiler/support/random.h"
#include "tuner/api/hone/hone.h"

namespace hone::v1 {

/// Draws a language model's next token from its logits.
class TokenSampler {
 public:
  /// Fails on an option out of range.
  explicit TokenSampler(const GenerateOptions& options);

  int64_t draw(std::span<const float> logits);

 private:
  double temperature_;
  int64_t topK_;
  double topP_;
  Random random_;
};

}  // namespace hone::v1
