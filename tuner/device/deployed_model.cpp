#include "tuner/device/deployed_model.h"

#include <numeric>

#include "compiler/package/module.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "tuner/device/runner.h"

namespace hone {
namespace {

using protocol::Command;

class LocalModel : public DeployedModel {
 public:
  LocalModel(Package& package, const std::vector<Tensor>& outputs) : module_(package) {
    if (!outputs.empty()) module_.setOutputs(outputs);
  }

  const Manifest& manifest() const override { return module_.manifest(); }

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) override {
    inputs_ = inputs;
    return runAfresh(nullptr);
  }

  Playback play(std::span<const SampleRun> sample, const std::vector<hone_site>& sites) override {
    module_.reset();
    std::ranges::copy(sites, module_.sites());
    Playback playback;
    for (const SampleRun& run : sample) {
      std::vector<double> seconds;
      std::vector<Tensor> outputs =
          withContext(run.file, [&] { return module_.run(run.inputs, &seconds); });
      for (Tensor& output : outputs) output = Tensor(output.type(), output.bytes());
      playback.outputs.push_back(std::move(outputs));
      playback.callSeconds.push_back(std::move(seconds));
    }
    playback.sites.assign(module_.sites(), module_.sites() + sites.size());
    return playback;
  }

  void clearSeed() override {
    for (int i = 0; i < count(manifest().states); ++i) {
      if (manifest().states[i] == kSeedState) std::ranges::fill(module_.state(i), 0);
    }
  }

  std::vector<RunTime> time(int samples, int runs, bool byCall) override {
    std::vector<RunTime> times(samples);
    for (RunTime& time : times) {
      const Clock::time_point start = Clock::now();
      for (int run = 0; run < runs; ++run) runAfresh(byCall ? &time.calls : nullptr);
      time.seconds = secondsSince(start) / runs;
    }
    return times;
  }

 private:
  const std::vector<Tensor>& runAfresh(std::vector<double>* callSeconds) {
    if (!manifest().dimensions.empty()) module_.reset();
    return module_.run(inputs_, callSeconds);
  }

  Module module_;
  std::vector<Tensor> inputs_;
};

class RemoteModel : public DeployedModel {
 public:
  RemoteModel(Package& package, WorkerOptions worker)
      : manifest_(package.manifest),
        library_(package.library().read()),
        params_(package["mod.params"].read()),
        connection_(std::move(worker)) {
    require(isCName(manifest_.module), ErrorKind::Damaged,
            "mod.json is damaged; compile the model again");
    const Device& device = connection_.device();
    require(manifest_.triple == "c" || manifest_.triple.starts_with(device.architecture),
            ErrorKind::WrongCpu,
            "it is built for {}, but {} is {}; compile the model with --target \"{}\"",
            quote(manifest_.triple), quote(device.host), device.architecture,
            targetTextFor(device));
  }

  const Manifest& manifest() const override { return manifest_; }

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) override {
    requireInputsOf(manifest_, inputs);
    aimAt(inputs, pointOf(manifest_.dimensions, manifest_.inputs, shapesOf(inputs)));
    std::vector<Tensor> outputs;
    onDevice([&] {
      sendInputs(true);
      connection_.exchange(Command::RunModel, 0, "1 1 0", kLongestRunSeconds);
      outputs = fetchOutputs();
    });
    return outputs;
  }

  Playback play(std::span<const SampleRun> sample, const std::vector<hone_site>& sites) override {
    const std::string_view choices(reinterpret_cast<const char*>(sites.data()),
                                   std::span(sites).size_bytes());
    aimAt(sample[0].inputs, sample[0].point);
    Playback playback;
    // A new connection has lost the state, so it starts the sample over.
    onDevice([&] {
      playback = {.sites = sites};
      connection_.exchange(Command::BeginSample, manifest_.states.empty() ? 0 : 1, choices);
      for (const SampleRun& run : sample) {
        aimAt(run.inputs, run.point);
        sendInputs(false);
        playback.callSeconds.push_back(timeRuns(1, 1, true)[0].calls);
        playback.outputs.push_back(fetchOutputs());
      }
      connection_.exchange(Command::GetSites, std::ssize(choices))
          .copy(reinterpret_cast<char*>(playback.sites.data()), choices.size());
    });
    return playback;
  }

  std::vector<RunTime> time(int samples, int runs, bool byCall) override {
    std::vector<RunTime> times;
    onDevice([&] {
      sendInputs(true);
      times = timeRuns(samples, runs, byCall);
    });
    return times;
  }

 private:
  static constexpr double kLongestRunSeconds = 3600;

  void aimAt(const std::vector<Tensor>& inputs, const Point& point) {
    outputTypes_.clear();
    for (const NamedType& output : manifest_.outputs) {
      Dims room = output.type.dims();
      for (Dim& dim : room) dim = isDataDependent(dim, manifest_.dimensions) ? dim.capacity() : dim;
      outputTypes_.push_back({output.type.dtype, room.at(point)});
    }
    inputs_ = inputs;
    hasInputs_ = false;
  }

  std::vector<RunTime> timeRuns(int samples, int runs, bool byCall) {
    const size_t width = 1 + (byCall ? manifest_.calls.size() : 0);
    const std::vector<double> seconds = secondsIn(
        connection_.exchange(Command::RunModel, 0, fmt::format("{} {} {:d}", samples, runs, byCall),
                             kLongestRunSeconds * samples * runs));
    require(seconds.size() == samples * width, ErrorKind::System,
            "the worker's timings are damaged");
    std::vector<RunTime> times;
    for (const double* at = seconds.data(); count(times) < samples; at += width)
      times.push_back({*at, {at + 1, at + width}});
    return times;
  }

  std::vector<Tensor> fetchOutputs() {
    std::vector<Tensor> outputs;
    for (const TensorType& type : outputTypes_) {
      const std::string bytes = connection_.exchange(Command::GetOutput, count(outputs));
      require(std::ssize(bytes) == type.bytes(), ErrorKind::System,
              "the worker's output is damaged");
      outputs.emplace_back(type, bytes);
    }
    if (manifest_.hasDataDependentExtents()) cutToResults(outputs);
    return outputs;
  }

  void create() {
    connection_.exchange(Command::LoadModel, 0, library_);
    connection_.exchange(Command::StoreParams, 0, params_);
    std::string words =
        fmt::format("{} {} {}", manifest_.module, manifest_.calls.size(), manifest_.inputs.size());
    for (const TensorType& type : outputTypes_) words += fmt::format(" {}", type.bytes());
    connection_.exchange(Command::CreateModel, 0, words);
  }

  /// Unless the worker has them. With `resets`, a model with ranges then starts each run afresh.
  void sendInputs(bool resets) {
    if (std::exchange(hasInputs_, true)) return;
    for (int i = 0; i < count(inputs_); ++i)
      connection_.exchange(Command::SetInput, i, inputs_[i].bytes());
    if (manifest_.dimensions.empty()) return;
    std::string words = fmt::format("{:d}", resets && !manifest_.states.empty());
    for (const Shape& shape : shapesOf(inputs_))
      words += fmt::format(" {} {}", shape.size(), join(shape, " "));
    for (const TensorType& type : outputTypes_) words += fmt::format(" {}", type.bytes());
    connection_.exchange(Command::SetShapes, 0, words);
  }

  void cutToResults(std::vector<Tensor>& outputs) {
    Shape ranks;
    for (const Tensor& output : outputs) ranks.push_back(output.type().rank());
    const TensorType type{DType::Int64, {std::reduce(ranks.begin(), ranks.end())}};
    const Shape extents =
        Tensor(type, connection_.exchange(Command::GetResultShapes, 0, join(ranks, " ")))
            .integers();
    auto next = extents.begin();
    for (Tensor& output : outputs) {
      const Shape shape(next, next + output.type().rank());
      next += output.type().rank();
      checkShape(shape);
      require(elementCount(shape) <= output.type().elements(), ErrorKind::System,
              "the worker's output is damaged");
      output = output.start(shape);
    }
  }

  /// First gives the worker the model, if it lacks that.
  void onDevice(const std::function<void()>& requests) try {
    connection_.persist([&] {
      if (!connection_.isOpen()) isCreated_ = hasInputs_ = false;
      if (!isCreated_) create();
      isCreated_ = true;
      requests();
    });
  } catch (const KernelFailure& failure) {
    fail(ErrorKind::System, "on {}: {}", quote(connection_.device().host), failure.what());
  }

  Manifest manifest_;
  std::string library_;
  std::string params_;
  WorkerConnection connection_;
  std::vector<Tensor> inputs_;
  std::vector<TensorType> outputTypes_;
  bool isCreated_ = false;
  bool hasInputs_ = false;
};

}  // namespace

std::unique_ptr<DeployedModel> deploy(Package& package, WorkerOptions worker,
                                      const std::vector<Tensor>& outputs) {
  if (worker.isLocal()) return std::make_unique<LocalModel>(package, outputs);
  // The cap is for candidates. A whole model may take what it needs.
  worker.memoryBytes = INT64_MAX;
  return std::make_unique<RemoteModel>(package, std::move(worker));
}

}  // namespace hone
