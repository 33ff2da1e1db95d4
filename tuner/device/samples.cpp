#include "tuner/device/samples.h"

#include "compiler/graph/interface.h"
#include "compiler/package/decoder_inputs.h"
#include "compiler/package/module.h"
#include "compiler/package/npz.h"
#include "compiler/package/sample_files.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// Of a prompt, this share goes a token at a time, up to a number that shows what a step costs.
constexpr int64_t kTokensPerStep = 4;
constexpr int64_t kMostSteps = 32;
/// A long prompt begins with a run of this length, which is enough to probe a layer.
constexpr int64_t kOpeningTokens = 64;

class SampleReader {
 public:
  explicit SampleReader(const IrModule& model)
      : dimensions_(model.ranges.dimensions),
        interface_(interfaceOf(model)),
        remembers_(std::ranges::count(model.states, HONE_DATA, &State::role) > 0) {
    for (const auto& [name, type] : interface_.inputs) types_[name] = type;
    if (std::ranges::none_of(interface_.symbols, &SymbolSource::isCacheLength)) return;
    Result<DecoderInputs> decoder = attempt([&] { return DecoderInputs(interface_.inputs); });
    if (decoder && decoder->lengths().lowest <= 1) decoder_ = *decoder;
  }

  void addStream(const std::vector<std::string>& files, std::vector<Sample>& samples) const {
    for (const std::string& file : files) {
      if (const std::optional<std::vector<Tensor>> prompt = promptIn(file)) {
        samples.push_back(withContext(file, [&] { return runsOfPrompt(file, *prompt); }));
        continue;
      }
      const std::map<std::string, Tensor> arrays = readSample(file, types_);
      SampleRun run{file};
      for (const NamedType& input : interface_.inputs) run.inputs.push_back(arrays.at(input.name));
      if (decoder_) run.tokens = run.inputs[decoder_->tokensPosition()].type().shape.back();
      const bool goesOn =
          remembers_ && file != files[0] && follow(samples.back().back().point, run);
      if (!goesOn) {
        run.point = withContext(file, [&] { return pointFor(run, {}); });
        samples.emplace_back();
      }
      samples.back().push_back(std::move(run));
    }
  }

 private:
  /// The inputs of a whole text, if the file holds the start of one.
  std::optional<std::vector<Tensor>> promptIn(const std::string& file) const {
    if (!decoder_) return std::nullopt;
    const auto& [tokensName, tokensType] = interface_.inputs[decoder_->tokensPosition()];
    const std::vector<std::string> names = arrayNamesIn(file);
    std::map<std::string, TensorType> given = types_;
    std::erase_if(given, [&](const auto& one) { return !contains(names, one.first); });
    given[tokensName] = tokensType;
    // A text may be longer than a run, and a tokenizer gives one without the axis of the batch.
    const auto read = [&](bool isList) {
      for (auto& [name, type] : given) {
        Dims shape = isList ? Dims(1) : types_.at(name).dims();
        shape.back() = Dim(Symbol{0, {1, kMaxElements}});
        type = TensorType::of(type.dtype, shape);
      }
      return attempt([&] { return readSample(file, given); });
    };
    Result<std::map<std::string, Tensor>> arrays = read(false);
    if (!arrays) arrays = read(true);
    if (!arrays) return std::nullopt;
    std::vector<Tensor> text;
    for (const auto& [name, type] : interface_.inputs) {
      Tensor& input = text.emplace_back((*arrays)[name]);
      if (input.defined() && input.type().rank() < type.rank())
        input = input.reshaped({1, input.type().elements()});
    }
    if (!decoder_->startsText(text)) return std::nullopt;
    decoder_->complete(text);
    return text;
  }

  Sample runsOfPrompt(const std::string& file, const std::vector<Tensor>& text) const {
    const DecoderInputs& decoder = decoder_.value();
    const int64_t length = text[decoder.tokensPosition()].type().shape.back();
    require(length <= decoder.longestText(dimensions_, decoder.lengths().highest),
            "its {} tokens exceed the cache; shorten the prompt, or give the cache a wider range",
            length);
    const bool hasRoomForSteps = length <= decoder.longestText(dimensions_, 1);
    const int64_t steps =
        hasRoomForSteps ? std::min(ceilDiv(length, kTokensPerStep), kMostSteps) : 0;
    Sample runs;
    for (int64_t first = 0; first < length; first += runs.back().tokens) {
      const int64_t left = length - steps - first;
      const int64_t tokens = std::clamp<int64_t>(
          first == 0 && left >= 2 * kOpeningTokens && hasRoomForSteps ? kOpeningTokens : left, 1,
          decoder.lengths().highest);
      SampleRun run{file, decoder.piece(text, first, first + tokens), {}, tokens};
      if (first == 0) run.point = pointFor(run, {});
      require(first == 0 || follow(runs.back().point, run),
              "its {} tokens do not fit the ranges; shorten the prompt, or widen those", length);
      runs.push_back(std::move(run));
    }
    return runs;
  }

  Point pointFor(const SampleRun& run, Point fallback) const {
    return pointOf(dimensions_, interface_.inputs, shapesOf(run.inputs), std::move(fallback));
  }

  /// Gives `run` its point, if it suits the state that a run at `before` leaves.
  bool follow(const Point& before, SampleRun& run) const {
    Point held = before;
    for (int id = 0; id < count(held); ++id)
      held[id] = interface_.symbols[id].next.value_or(before[id]).at(before);
    Result<Point> point = attempt([&] { return pointFor(run, held); });
    if (!point) return false;
    run.point = *point;
    for (int id = 0; id < count(held); ++id) {
      if (interface_.symbols[id].next && run.point[id] != held[id]) return false;
    }
    return true;
  }

  const std::vector<Dimension>& dimensions_;
  Interface interface_;
  bool remembers_;
  std::map<std::string, TensorType> types_;
  std::optional<DecoderInputs> decoder_;
};

}  // namespace

std::vector<Sample> readSamples(const std::string& path, const IrModule& model) {
  const SampleReader reader(model);
  std::vector<Sample> samples;
  for (const std::vector<std::string>& files : sampleStreams(path))
    reader.addStream(files, samples);
  return samples;
}

std::string hashOf(const Sample& sample) {
  std::string hashes;
  for (const SampleRun& run : sample) {
    for (const Tensor& input : run.inputs) hashes += stableHash(input.bytes());
    hashes += print(run.point);
  }
  return stableHash(hashes);
}

std::string hashOf(const std::vector<Sample>& samples) {
  std::string hashes;
  for (const Sample& sample : samples) hashes += hashOf(sample);
  return stableHash(hashes);
}

std::vector<Point> pointsOf(const std::vector<Sample>& samples) {
  std::vector<Point> points;
  for (const Sample& sample : samples)
    std::ranges::transform(sample, std::back_inserter(points), &SampleRun::point);
  return points;
}

}  // namespace hone
