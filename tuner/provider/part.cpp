#include "tuner/provider/part.h"

#include <onnxruntime_session_options_config_keys.h>

#include <cstring>
#include <deque>

#include "compiler/package/borrowed_threads.h"
#include "compiler/support/text.h"

namespace hone::provider {
namespace {

BorrowedThreads::ParallelFor loopOf(const Ort::KernelContext& context) {
  return [&context](int seats, std::function<void(int)> work) {
    const auto call = [](void* data, size_t seat) {
      (*static_cast<std::function<void(int)>*>(data))(static_cast<int>(seat));
    };
    const Ort::Status status(Ort::GetApi().KernelContext_ParallelFor(context.GetOrtKernelContext(),
                                                                     call, seats, 0, &work));
    // Any one seat does all the jobs that are left.
    if (!status.IsOK()) work(0);
  };
}

std::span<const char> bytesOf(const Ort::ConstValue& tensor) {
  return {static_cast<const char*>(tensor.GetTensorRawData()), tensor.GetTensorSizeInBytes()};
}

}  // namespace

struct Part::Fallback {
  Ort::Env environment;  ///< There is one for the process, and this only holds it.
  Ort::Session session{nullptr};
};

Part::Part(v1::Engine engine, const Ort::ConstNode& fused, Caller caller)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
      engine_(std::move(engine)),
      caller_(std::move(caller)),
      outputNames_(namesOf(fused.GetOutputs())) {
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = static_cast<Part*>(self);
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo*, void* state, OrtKernelContext* context) {
    return statusOf([&] { static_cast<Part*>(state)->compute(Ort::KernelContext(context)); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};

  const std::vector<std::string> inputNames = namesOf(fused.GetInputs());
  const Declaration& declaration = this->engine().declaration();
  for (const Declaration::Port& input : declaration.inputs) {
    require(contains(inputNames, input.name),
            "the node lacks the input {} of its package; write the EPContext model again",
            quote(input.name));
    inputPositions_.push_back(
        static_cast<int>(std::ranges::find(inputNames, input.name) - inputNames.begin()));
  }
  for (const std::string& name : outputNames_)
    require(portNamed(declaration.outputs, name) != nullptr,
            "the package lacks the output {} of its node; write the EPContext model again",
            quote(name));
  // A database that cannot be read is the user's to mend, and no reason to fall back.
  if (!this->engine().isPackage()) this->engine().builds().start();
  try {
    this->engine().start(caller_);
  } catch (const Error& error) {
    if (this->engine().isPackage()) throw;
    keep(openFallback(), error);
  }
}

void Part::compute(const Ort::KernelContext& context) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Fallback> fallback = fallback_;
  lock.unlock();
  if (fallback) return runOn(*fallback, context);
  try {
    runOnEngine(context);
  } catch (const Error& error) {
    if (engine().isPackage() || error.kind() == ErrorKind::BadValue) throw;
    // If ONNX Runtime refuses the run too, the fault is the input's, and hone stays.
    fallback = openFallback();
    runOn(*fallback, context);
    keep(std::move(fallback), error);
  }
}

void Part::runOnEngine(const Ort::KernelContext& context) const {
  Shapes shapes;
  std::vector<std::span<const char>> inputs;
  std::vector<const void*> buffers;
  for (const int position : inputPositions_) {
    const Ort::ConstValue input = context.GetInput(position);
    shapes.push_back(input.GetTensorTypeAndShapeInfo().GetShape());
    buffers.push_back(inputs.emplace_back(bytesOf(input)).data());
  }
  // For an output that the node lacks, or that the caller has bound to the memory of an input.
  std::deque<std::pair<char*, std::vector<char>>> staged;
  const auto allocate = [&](int number, const NamedType& output) -> void* {
    if (number == 0) staged.clear();
    const auto name = std::ranges::find(outputNames_, output.name);
    auto* place =
        static_cast<char*>(name == outputNames_.end()
                               ? nullptr
                               : context.GetOutput(name - outputNames_.begin(), output.type.shape)
                                     .GetTensorMutableRawData());
    const auto overlaps = [&](std::span<const char> input) {
      return std::less()(input.data(), static_cast<const char*>(place + output.type.bytes())) &&
             std::less()(static_cast<const char*>(place), input.data() + input.size());
    };
    if (place != nullptr && std::ranges::none_of(inputs, overlaps)) return place;
    return staged.emplace_back(place, output.type.bytes()).second.data();
  };
  const BorrowedThreads threads(loopOf(context));
  engine().run(shapes, buffers.data(), allocate, caller_);
  for (const auto& [place, bytes] : staged) {
    if (place != nullptr) std::ranges::copy(bytes, place);
  }
}

std::shared_ptr<Part::Fallback> Part::openFallback() const {
  auto fallback = std::make_shared<Fallback>();
  engine().builds().files().whileUnchanged([&](const OpenFiles& files) {
    std::deque<std::string> contents;
    std::vector<std::string> locations;
    std::vector<char*> buffers;
    std::vector<size_t> sizes;
    for (const auto& [location, file] : files) {
      if (location.empty()) continue;
      locations.push_back(location);
      sizes.push_back(file->size());
      buffers.push_back(contents.emplace_back(file->read(0, file->size())).data());
    }
    Ort::SessionOptions options;
    options.AddConfigEntry(kOrtSessionOptionsConfigAllowIntraOpSpinning, "0");
    if (!locations.empty())
      options.AddExternalInitializersFromFilesInMemory(locations, buffers, sizes);
    const std::string graph = files.at("")->read(0, files.at("")->size());
    fallback->session = {fallback->environment, graph.data(), graph.size(), options};
  });
  return fallback;
}

void Part::runOn(Fallback& fallback, const Ort::KernelContext& context) const {
  std::vector<const char*> inputNames;
  std::vector<const OrtValue*> inputs;
  for (int i = 0; i < count(inputPositions_); ++i) {
    inputNames.push_back(engine().declaration().inputs[i].name.c_str());
    inputs.push_back(context.GetInput(inputPositions_[i]));
  }
  std::vector<const char*> outputNames(outputNames_.size());
  std::ranges::transform(outputNames_, outputNames.begin(), &std::string::c_str);
  std::vector<OrtValue*> made(outputNames.size());
  Ort::ThrowOnError(Ort::GetApi().Run(fallback.session, nullptr, inputNames.data(), inputs.data(),
                                      inputs.size(), outputNames.data(), made.size(), made.data()));
  const std::vector<Ort::Value> outputs(made.begin(), made.end());
  for (int i = 0; i < count(outputs); ++i) {
    Ort::UnownedValue place =
        context.GetOutput(i, outputs[i].GetTensorTypeAndShapeInfo().GetShape());
    std::ranges::copy(bytesOf(outputs[i].GetConst()),
                      static_cast<char*>(place.GetTensorMutableRawData()));
  }
}

void Part::keep(std::shared_ptr<Fallback> fallback, const Error& cause) {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(fallback_, std::move(fallback)))
    caller_.listener.onWarning(fmt::format("this part runs on ONNX Runtime: {}", cause.what()));
}

}  // namespace hone::provider
