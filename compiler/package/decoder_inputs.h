#pragma once

#include "compiler/graph/interface.h"

namespace hone {

/// The inputs of a language model: its tokens, and a mask and positions that follow from those.
/// They are told apart by their names, as every exporter gives them.
class DecoderInputs {
 public:
  /// Fails if there are others.
  explicit DecoderInputs(std::vector<NamedType> inputs);

  int tokensPosition() const { return tokens_; }
  /// How many tokens one run takes.
  Interval lengths() const { return inputs_[tokens_].type.dims().back().range(); }

  /// The most tokens that the model can have seen after a run of `length` of them.
  int64_t longestText(const std::vector<Dimension>& dimensions, int64_t length) const;

  /// The inputs of the run that takes `tokens` of one text, after `past` earlier ones.
  std::vector<Tensor> feed(std::span<const int64_t> tokens, int64_t past) const;

  /// Gives a text from its start those of its inputs that are undefined.
  void complete(std::vector<Tensor>& text) const;
  /// Whether a run's inputs, some of which may be undefined, have no tokens before them.
  bool startsText(const std::vector<Tensor>& inputs) const;
  /// The inputs of the run that takes the tokens from `first` to before `end` of such a text.
  std::vector<Tensor> piece(const std::vector<Tensor>& text, int64_t first, int64_t end) const;

 private:
  enum class Role : uint8_t {
    Tokens,
    Positions,
    Mask,     ///< Of all the tokens so far.
    NewMask,  ///< Of those of the run alone.
  };

  Tensor derive(int input, const Shape& tokens, int64_t past) const;

  std::vector<NamedType> inputs_;
  std::vector<Role> roles_;
  int tokens_ = -1;
};

}  // namespace hone
