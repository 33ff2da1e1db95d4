#include "compiler/package/decoder_inputs.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"
#include "tuner/api/module_state.h"
#include "tuner/api/token_sampler.h"

namespace hone::v1 {

struct Generation::State {
  std::shared_ptr<Module::State> module;
  DecoderInputs inputs;
  GenerateOptions options;
  TokenSampler sampler;
  std::vector<int64_t> text;  ///< The prompt, and what has been drawn.
  int64_t drawn = 0;
  bool hasStopped = false;
  std::unique_ptr<std::mutex> turn = std::make_unique<std::mutex>();

  const Manifest& manifest() const { return module->shared.manifest(); }
  bool remembers() const { return manifest().keepsTensors(); }

  /// The last token of a text goes in a run of its own if it has to.
  int64_t longestText() const {
    return remembers() ? inputs.longestText(manifest().dimensions, 1) : inputs.lengths().highest;
  }

  /// Returns how much of the text the state holds already, short of its last token.
  int64_t rewind(hone::Module& loaded) const {
    if (!remembers()) return 0;
    const std::optional<std::vector<int64_t>> held =
        std::exchange(module->heldTokens, std::nullopt);
    int64_t common = 0;
    if (held) {
      const std::span known = std::span(text).first(text.size() - 1);
      common = std::ranges::mismatch(known, *held).in1 - known.begin();
      const auto truncate = [&] {
        loaded.truncate(common);
        return true;
      };
      if (common < std::ssize(*held) && !attempt(truncate)) common = 0;
    }
    if (common == 0) loaded.reset();
    return common;
  }

  std::vector<float> nextLogits(hone::Module& loaded) const {
    Tensor logits;
    for (int64_t past = rewind(loaded); past < std::ssize(text);) {
      const int64_t length = std::min(std::ssize(text) - past, inputs.lengths().highest);
      logits = loaded.run(inputs.feed(std::span(text).subspan(past, length), past))[0];
      past += length;
    }
    if (remembers()) module->heldTokens = text;
    std::vector<float> last(logits.type().shape.back());
    const int64_t first = logits.type().elements() - std::ssize(last);
    withStorageType(logits.type().dtype, [&]<class T>(T) {
      std::transform(logits.data<T>() + first, logits.data<T>() + first + last.size(), last.begin(),
                     [](T logit) { return static_cast<float>(static_cast<double>(logit)); });
    });
    return last;
  }
};

Generation Module::generate(std::span<const std::int64_t> tokens,
                            const GenerateOptions& options) const {
  const Manifest& manifest = state->shared.manifest();
  const auto generation =
      std::make_shared<Generation::State>(Generation::State{state,
                                                            DecoderInputs(manifest.inputs),
                                                            options,
                                                            TokenSampler(options),
                                                            {tokens.begin(), tokens.end()}});
  const TensorType* logits = manifest.outputs.empty() ? nullptr : &manifest.outputs[0].type;
  require(
      logits != nullptr && isFloat(logits->dtype) && logits->rank() > 0 && logits->elements() > 0,
      ErrorKind::Unsupported,
      "the model's first output holds no logits; put those first with --output-names");
  require(generation->inputs.lengths().lowest <= 1, ErrorKind::Unsupported,
          "the model takes no single token; compile it with a range of tokens from 1 on");
  require(!tokens.empty(), "the prompt is empty; give at least one token");
  const auto [lowest, highest] = std::ranges::minmax(tokens);
  require(lowest >= 0 && highest <= INT32_MAX, ErrorKind::BadValue, "{} is no token id",
          lowest < 0 ? lowest : highest);
  require(options.maxTokens.value_or(0) >= 0, "the limit of new tokens cannot be negative");
  require(std::ssize(tokens) <= generation->longestText(), ErrorKind::BadShape,
          "the prompt has {} tokens, but the model takes {} at most; shorten it, or compile the "
          "model with a wider range",
          tokens.size(), generation->longestText());
  return Generation(generation);
}

std::optional<std::int64_t> Generation::next() const {
  const std::lock_guard turn(*state->turn);
  const std::optional<int64_t> most = state->options.maxTokens;
  if (state->hasStopped || state->drawn == most) return std::nullopt;
  if (std::ssize(state->text) > state->longestText()) {
    require(!most, ErrorKind::BadShape,
            "the text has outgrown the model's {} tokens; shorten it, or compile the model with a "
            "wider range",
            state->longestText());
    return std::nullopt;
  }
  std::vector<float> logits;
  state->module->shared.run(state->module->carried,
                            [&](hone::Module& context) { logits = state->nextLogits(context); });
  const int64_t token = state->sampler.draw(logits);
  state->hasStopped = contains(state->options.stopTokens, token);
  if (state->hasStopped) return std::nullopt;
  ++state->drawn;
  return state->text.emplace_back(token);
}

}  // namespace hone::v1
