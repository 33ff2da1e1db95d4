#include "compiler/package/module.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <map>

#include "compiler/package/borrowed_threads.h"
#include "compiler/runtime/executor.h"
#include "compiler/runtime/status.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

std::shared_ptr<void> openLibrary(PackageMember& library, const std::string& triple) {
  const std::shared_ptr<const UnnamedFile> file = library.inFile(UnnamedFile::inMemory);
  // dlopen takes a path that it knows for the same library, and descriptors are used again. So the
  // path spells the file's own number, in steps that lead nowhere.
  struct stat status{};
  fstat(file->descriptor(), &status);
  std::string path = file->path();
  for (ino_t number = status.st_ino; number > 0; number /= 2)
    path.insert(0, number % 2 == 0 ? "/" : "/.");
  if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return {handle, dlclose};
  const std::string cause = dlerror();
  fail(ErrorKind::WrongCpu, "cannot load mod.so, which is built for {} ({})", quote(triple),
       cause.substr(cause.starts_with(path) ? path.size() + 2 : 0));
}

/// An empty constant has no place of its own, and nothing reads it.
const char* locateConstant(const void* pieces, size_t offset) {
  const auto& places = static_cast<const ScatteredConstants*>(pieces)->places;
  const auto found = places.find(offset);
  return found == places.end() ? "" : found->second;
}

}  // namespace

std::vector<Shape> shapesOf(const std::vector<Tensor>& tensors) {
  std::vector<Shape> shapes(tensors.size());
  std::ranges::transform(tensors, shapes.begin(),
                         [](const Tensor& one) { return one.type().shape; });
  return shapes;
}

void requireInputsOf(const Manifest& manifest, const std::vector<Tensor>& inputs) {
  const auto suits = [](const TensorType& given, const TensorType& wanted) {
    return wanted.varies() ? given.dtype == wanted.dtype && given.rank() == wanted.rank()
                           : given == wanted;
  };
  require(std::ranges::equal(inputs, manifest.inputs, suits, &Tensor::type, &NamedType::type),
          "the inputs differ in number, type or shape from the model's");
}

template <class Function>
Function* Module::findEntry(std::string_view name) const {
  const std::string symbol = fmt::format("hone_{}_{}", manifest_.module, name);
  return reinterpret_cast<Function*>(dlsym(library_.get(), symbol.c_str()));
}

template <class Function>
Function* Module::entry(std::string_view name) const {
  Function* function = findEntry<Function>(name);
  if (function == nullptr)
    fail(ErrorKind::Damaged, "mod.so lacks {}; compile the model again",
         quote(fmt::format("hone_{}_{}", manifest_.module, name)));
  return function;
}

void Module::check(int status) const {
  if (status == HONE_OK) return;
  throw Error(entry<const char*(int)>("error")(status),
              static_cast<ErrorKind>(hone_error_kind(status)));
}

void* Module::create(Package& package) {
  void* model = nullptr;
  const auto open = findEntry<int(const hone_host*, void**)>("internal_open");
  if (open == nullptr) {
    const std::string path = package["mod.params"].inFile(UnnamedFile::inTempFolder)->path();
    check(entry<int(const char*, int, void**)>("create")(path.c_str(), 0, &model));
    return model;
  }
  hone_host host{
      .locate = locateConstant, .pieces = package.constants.get(), .pool = &kProcessPool};
  params_ = package.constants;
  if (!params_) {
    params_ = package["mod.params"].inSharedMemory();
    host.params = static_cast<const char*>(params_.get());
    host.bytes = package["mod.params"].size();
  }
  check(open(&host, &model));
  return model;
}

Module::Module(Package& package)
    : manifest_(package.manifest), library_(openLibrary(package.library(), manifest_.triple)) {
  run_ = entry<int(void*, const void* const*, void* const*, double*)>("internal_profile");
  const auto destroy = entry<void(void*)>("destroy");
  model_.reset(create(package), destroy);
  if (!manifest_.dimensions.empty())
    runShaped_ = entry<std::remove_pointer_t<decltype(runShaped_)>>("internal_profile_shaped");
  outputs_.resize(manifest_.outputs.size());
}

std::vector<const int64_t*> Module::pointersTo(const std::vector<Shape>& shapes) const {
  require(shapes.empty() || shapes.size() == manifest_.inputs.size(),
          "the model has {} inputs, not {}", manifest_.inputs.size(), shapes.size());
  std::vector<const int64_t*> pointers(manifest_.inputs.size());
  for (int i = 0; i < count(shapes); ++i) {
    const auto& [name, type] = manifest_.inputs[i];
    require(type.varies() ? count(shapes[i]) == type.rank() : shapes[i] == type.shape,
            ErrorKind::BadShape, "input {} has the shape {}, but the model takes {}", quote(name),
            print(shapes[i]), print(type.dims()));
    pointers[i] = shapes[i].data();
  }
  return pointers;
}

std::vector<Shape> Module::shapesFrom(const std::function<int(int64_t* const*)>& fill) const {
  std::vector<Shape> results(manifest_.outputs.size());
  std::vector<int64_t*> pointers;
  for (int i = 0; i < count(results); ++i) {
    results[i] = manifest_.outputs[i].type.shape;
    pointers.push_back(results[i].data());
  }
  if (runShaped_ != nullptr) check(fill(pointers.data()));
  return results;
}

std::vector<Shape> Module::outputShapes(const std::vector<Shape>& shapes) {
  const std::vector<const int64_t*> given = pointersTo(shapes);
  return shapesFrom([&](int64_t* const* results) {
    return entry<int(void*, const int64_t* const*, int64_t* const*)>("output_shapes")(
        model_.get(), given.data(), results);
  });
}

std::vector<Shape> Module::resultShapes() const {
  return shapesFrom([&](int64_t* const* results) {
    return entry<int(void*, int64_t* const*)>("result_shapes")(model_.get(), results);
  });
}

void Module::run(const std::vector<Shape>& shapes, const void* const* inputs, void* const* outputs,
                 double* callSeconds) {
  const std::vector<const int64_t*> given = pointersTo(shapes);
  check(runShaped_ != nullptr ? runShaped_(model_.get(), given.data(), inputs, outputs, callSeconds)
                              : run_(model_.get(), inputs, outputs, callSeconds));
}

const std::vector<Tensor>& Module::run(const std::vector<Tensor>& inputs,
                                       std::vector<double>* callSeconds) {
  requireInputsOf(manifest_, inputs);
  const std::vector<Shape> shapes = shapesOf(inputs);
  const std::vector<Shape> results = outputShapes(shapes);
  for (int i = 0; i < count(results); ++i) {
    const TensorType type{manifest_.outputs[i].type.dtype, results[i]};
    if (!outputs_[i].defined() || outputs_[i].type() != type) outputs_[i] = Tensor(type);
  }
  std::vector<void*> in(inputs.size());
  std::vector<void*> out(outputs_.size());
  std::ranges::transform(inputs, in.begin(), &Tensor::data<void>);
  std::ranges::transform(outputs_, out.begin(), &Tensor::data<void>);
  if (callSeconds != nullptr) callSeconds->resize(manifest_.calls.size());
  run(shapes, in.data(), out.data(), callSeconds != nullptr ? callSeconds->data() : nullptr);
  if (!manifest_.hasDataDependentExtents()) return outputs_;
  results_.resize(outputs_.size());
  std::ranges::transform(outputs_, resultShapes(), results_.begin(), &Tensor::start);
  return results_;
}

void Module::reset() {
  if (!manifest_.states.empty()) check(entry<int(void*)>("reset")(model_.get()));
}

void Module::truncate(int64_t length) {
  require(!manifest_.states.empty() && runShaped_ != nullptr,
          "the model has no cache to cut back; compile it with --state and a range");
  check(entry<int(void*, int64_t)>("truncate")(model_.get(), length));
}

std::span<char> Module::state(int number) const {
  size_t bytes = 0;
  const auto locate = findEntry<char*(void*, int, size_t*)>("internal_state");
  char* data = locate != nullptr ? locate(model_.get(), number, &bytes) : nullptr;
  return {data, bytes};
}

hone_site* Module::sites() const {
  return entry<hone_site*(void*)>("internal_sites")(model_.get());
}

void Module::takeStateFrom(const Module& other) const {
  // Several states may have one name. Those keep their order.
  std::multimap<std::string, std::span<char>> given;
  for (int i = 0; i < count(other.manifest_.states); ++i)
    given.emplace(other.manifest_.states[i], other.state(i));
  for (int i = 0; i < count(manifest_.states); ++i) {
    const auto [from, end] = given.equal_range(manifest_.states[i]);
    if (from == end) continue;
    require(from->second.size() == state(i).size(),
            "these shapes give the state {} another size than earlier runs did; start a new "
            "session for them",
            quote(from->first));
    std::ranges::copy(from->second, state(i).begin());
    given.erase(from);
  }
}

std::string Module::variant() const {
  return manifest_.variants.empty() ? "" : entry<const char*(void*)>("variant")(model_.get());
}

}  // namespace hone
