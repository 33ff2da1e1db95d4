#include "tuner/worker/model_host.h"

#include "compiler/runtime/pool.h"
#include "tuner/worker/stream.h"

namespace hone::worker {

using protocol::Command;
using protocol::Status;

void ModelHost::serve(const protocol::Request& request) {
  switch (request.command) {
    case Command::LoadModel:
      model_.reset();
      library_.emplace(readRest());
      break;
    case Command::StoreParams:
      params_.emplace(readRest());
      break;
    case Command::CreateModel:
      create(std::istringstream(readRest()));
      break;
    case Command::SetInput:
      inputs_.erase(request.number);
      readExactly(inputs_.try_emplace(request.number, request.size, 0).first->second.data(),
                  request.size);
      break;
    case Command::SetShapes:
      setShapes(std::istringstream(readRest()));
      break;
    case Command::BeginSample:
      beginSample(request.number != 0, readRest());
      break;
    case Command::GetSites:
      return reply(Status::Done, {sites(), static_cast<size_t>(request.number)});
    case Command::GetResultShapes:
      return tellResultShapes(std::istringstream(readRest()));
    case Command::RunModel:
      return run(std::istringstream(readRest()));
    case Command::GetOutput:
      return reply(Status::Done, outputs_.at(request.number).bytes());
    default:
      throw std::runtime_error("an unknown request");
  }
  reply(Status::Done);
}

void ModelHost::check(int status) const {
  if (status != 0)
    throw std::runtime_error(library_->find<const char* (*)(int)>(prefix_ + "error")(status));
}

void ModelHost::create(std::istream&& words) {
  if (!library_ || !params_) throw std::runtime_error("no package is loaded");
  prefix_ = "hone_" + nextWord<std::string>(words) + "_";
  callCount_ = nextWord<size_t>(words);
  inputCount_ = nextWord<size_t>(words);
  shapes_.reset();
  outputs_.clear();
  for (size_t bytes = 0; words >> bytes;) outputs_.emplace_back(bytes, 0);
  const auto destroy = library_->find<void (*)(void*)>(prefix_ + "destroy");
  void* model = nullptr;
  check(library_->find<int (*)(const char*, int, void**)>(prefix_ + "create")(
      params_->path().c_str(), 0, &model));
  model_.reset(model, destroy);
  params_.reset();
}

char* ModelHost::sites() const {
  if (!model_) throw std::runtime_error("no model is created");
  return library_.value().find<char* (*)(void*)>(prefix_ + "internal_sites")(model_.get());
}

void ModelHost::beginSample(bool hasState, const std::string& choices) const {
  choices.copy(sites(), choices.size());
  if (hasState) check(library_.value().find<int (*)(void*)>(prefix_ + "reset")(model_.get()));
}

void ModelHost::setShapes(std::istream&& words) {
  resets_ = nextWord<bool>(words);
  for (std::vector<int64_t>& shape : shapes_.emplace(inputCount_)) {
    for (int left = nextWord<int>(words); left > 0; --left)
      shape.push_back(nextWord<int64_t>(words));
  }
  outputs_.clear();
  for (size_t bytes = 0; words >> bytes;) outputs_.emplace_back(bytes, 0);
}

void ModelHost::tellResultShapes(std::istream&& words) const {
  std::vector<size_t> starts{0};
  for (size_t rank = 0; words >> rank;) starts.push_back(starts.back() + rank);
  std::vector<int64_t> extents(starts.back());
  std::vector<int64_t*> shapes;
  shapes.reserve(starts.size());
  for (const size_t start : starts) shapes.push_back(extents.data() + start);
  check(library_.value().find<int (*)(void*, int64_t* const*)>(prefix_ + "result_shapes")(
      model_.get(), shapes.data()));
  reply(Status::Done,
        {reinterpret_cast<const char*>(extents.data()), extents.size() * sizeof(int64_t)});
}

ModelHost::Entry ModelHost::entry() const {
  void* model = model_.get();
  if (!shapes_) {
    return std::bind_front(
        library_.value().find<int (*)(void*, void* const*, void* const*, double*)>(
            prefix_ + "internal_profile"),
        model);
  }
  const auto run =
      library_.value()
          .find<int (*)(void*, const int64_t* const*, void* const*, void* const*, double*)>(
              prefix_ + "internal_profile_shaped");
  const auto reset = resets_ ? library_.value().find<int (*)(void*)>(prefix_ + "reset") : nullptr;
  std::vector<const int64_t*> shapes;
  for (const std::vector<int64_t>& shape : *shapes_) shapes.push_back(shape.data());
  return [=](void* const* inputs, void* const* outputs, double* seconds) {
    if (reset != nullptr) reset(model);
    return run(model, shapes.data(), inputs, outputs, seconds);
  };
}

void ModelHost::run(std::istream&& words) {
  if (!model_) throw std::runtime_error("no model is created");
  const Entry profile = entry();
  const auto samples = nextWord<size_t>(words);
  const int runs = nextWord<int>(words);
  const size_t width = 1 + (nextWord<bool>(words) ? callCount_ : 0);
  std::vector<void*> buffers(inputCount_ + outputs_.size());
  for (size_t i = 0; i < buffers.size(); ++i)
    buffers[i] = (i < inputCount_ ? inputs_.at(i) : outputs_[i - inputCount_]).data();
  std::vector<double> seconds(samples * width);
  for (size_t at = 0; at < seconds.size(); at += width) {
    const double start = hone_seconds();
    for (int i = 0; i < runs; ++i) {
      check(profile(buffers.data(), buffers.data() + inputCount_,
                    width > 1 ? &seconds[at + 1] : nullptr));
    }
    seconds[at] = (hone_seconds() - start) / runs;
  }
  reply(Status::Done, bytesOf(seconds));
}

}  // namespace hone::worker
