#include "compiler/package/module.h"

#include <dlfcn.h>
#include <sys/statvfs.h>

#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"

namespace hone {

std::string readLibrary(const std::string& folder, const Manifest& manifest) {
  std::string bytes = readFile(folder + "/mod.so");
  require(stableHash(bytes) == manifest.libraryHash,
          "mod.so is damaged or from another package; compile the model again");
  return bytes;
}

std::shared_ptr<void> openLibrary(const std::string& folder, const std::string& triple) {
  const std::string path = folder + "/mod.so";
  if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return {library, dlclose};
  struct statvfs mount{};
  require(statvfs(folder.c_str(), &mount) != 0 || (mount.f_flag & ST_NOEXEC) == 0,
          "cannot load {}, since its file system is mounted noexec; set TMPDIR to a folder that "
          "allows programs",
          path);
  fail("cannot load mod.so, which is built for {} ({})", quote(triple), dlerror());
}

void requireInputsOf(const Manifest& manifest, const std::vector<Tensor>& inputs) {
  require(std::ranges::equal(inputs, manifest.inputs, {}, &Tensor::type, &NamedType::type),
          "the inputs differ in number, type or shape from the model's");
}

template <class Function>
Function* Module::entry(std::string_view name) const {
  const std::string symbol = fmt::format("hone_{}_{}", manifest_.module, name);
  void* address = dlsym(library_.get(), symbol.c_str());
  require(address != nullptr, "mod.so lacks {}; compile the model again", quote(symbol));
  return reinterpret_cast<Function*>(address);
}

void Module::check(int status) const {
  if (status != 0) fail("{}", entry<const char*(int)>("error")(status));
}

Module::Module(const std::string& folder, int threads) : manifest_(readManifest(folder)) {
  readLibrary(folder, manifest_);
  library_ = openLibrary(folder, manifest_.triple);
  run_ = entry<int(void*, const void* const*, void* const*, double*)>("internal_profile");
  const auto destroy = entry<void(void*)>("destroy");
  void* model = nullptr;
  check(entry<int(const char*, int, void**)>("create")((folder + "/mod.params").c_str(), threads,
                                                       &model));
  model_.reset(model, destroy);
  for (const NamedType& output : manifest_.outputs) outputs_.emplace_back(output.type);
}

const std::vector<Tensor>& Module::run(const std::vector<Tensor>& inputs,
                                       std::vector<double>* callSeconds) {
  requireInputsOf(manifest_, inputs);
  std::vector<void*> in(inputs.size());
  std::vector<void*> out(outputs_.size());
  std::ranges::transform(inputs, in.begin(), &Tensor::data<void>);
  std::ranges::transform(outputs_, out.begin(), &Tensor::data<void>);
  if (callSeconds != nullptr) callSeconds->resize(manifest_.calls.size());
  check(run_(model_.get(), in.data(), out.data(),
             callSeconds != nullptr ? callSeconds->data() : nullptr));
  return outputs_;
}

}  // namespace hone
