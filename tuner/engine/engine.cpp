#include "tuner/engine/engine.h"

#include <malloc.h>

#include <cstring>

#include "compiler/frontend/torch_program.h"
#include "tuner/session/outputs.h"

namespace hone {
namespace {

constexpr int64_t kExtentGrowth = 8;
constexpr int64_t kLastMaxExtent = 1 << 24;

/// Whether another build may take the run. If so, `attempts` then ask for such a one.
bool learnFrom(const Error& error, const Build& build, bool hasBegun, Attempts& attempts) {
  const ImportOptions& extents = build.order.extents;
  const int64_t bound = extents.maxExtent.value_or(kLastMaxExtent);
  if (error.kind() == ErrorKind::ExtentBound && bound < kLastMaxExtent) {
    attempts.maxExtent = kExtentGrowth * bound;
    return true;
  }
  // Ranges refuse what others may not: an axis that broadcasts, or one that only shares a name.
  if (error.kind() != ErrorKind::BadShape || (hasBegun && !varies(extents)) ||
      contains(attempts.refusedKeys, build.key))
    return false;
  attempts.refusedKeys.push_back(build.key);
  attempts.needsFixedShapes = attempts.needsFixedShapes || hasBegun;
  return true;
}

}  // namespace

Engine::Engine(const std::string& path, const OpenFiles& given, EngineSettings settings)
    : path_(path) {
  if (given.empty() && hone::isPackage(path)) {
    package_ = std::make_shared<SharedModule>(readPackage(path));
    declaration_ = withContext(path, [&] { return Declaration::of(package_->manifest()); });
  } else {
    const bool isProgram = given.empty() && isTorchProgram(path);
    const OpenFiles files = isProgram ? translateTorchProgram(path) : given;
    declaration_ = builds_.emplace(path, files, std::move(settings)).files().declaration();
  }
}

Builds& Engine::builds() {
  if (!builds_)
    fail("{}: this is a package, which is built already; name its model instead", path_);
  return *builds_;
}

void Engine::start(const Caller& caller) {
  if (package_) return withContext(path_, [&] { package_->load(); });
  builds().start();
  if (!builds().axes().empty()) return;
  Shapes shapes;
  for (const Declaration::Port& input : declaration_.inputs) {
    Shape& shape = shapes.emplace_back();
    for (const ModelSummary::Axis& axis : input.axes.value()) shape.push_back(axis.extent);
  }
  builds().forRun(shapes, {}, caller);
}

int Engine::runOn(SharedModule& module, const Shapes& shapes, const void* const* inputs,
                  const OutputAllocator& allocate, bool& hasBegun) {
  const Manifest& manifest = module.manifest();
  const int outputs = count(manifest.outputs);
  const auto typed = [&](int i, Shape shape) {
    return NamedType{manifest.outputs[i].name, {manifest.outputs[i].type.dtype, std::move(shape)}};
  };
  // Where an extent depends on data, the run needs room for its bound, which the caller is spared.
  const bool isBounded = manifest.hasDataDependentExtents();
  std::vector<std::unique_ptr<void, void (*)(void*)>> bounded;
  Shapes results;
  module.run(carried_, [&](Module& context) {
    results = context.outputShapes(shapes);
    hasBegun = true;
    std::vector<void*> buffers(outputs);
    for (int i = 0; i < outputs; ++i) {
      const NamedType output = typed(i, results[i]);
      buffers[i] = isBounded
                       ? bounded.emplace_back(std::malloc(output.type.bytes() + 1), std::free).get()
                       : allocate(i, output);
      if (isBounded && buffers[i] == nullptr) throw std::bad_alloc();
    }
    context.run(shapes, inputs, buffers.data());
    if (isBounded) results = context.resultShapes();
  });
  for (int i = 0; i < count(bounded); ++i) {
    const NamedType output = typed(i, results[i]);
    void* buffer = allocate(i, output);
    if (output.type.bytes() > 0) std::memcpy(buffer, bounded[i].get(), output.type.bytes());
  }
  return outputs;
}

int Engine::run(const Shapes& shapes, const void* const* inputs, const OutputAllocator& allocate,
                const Caller& caller) {
  bool hasBegun = false;
  if (package_) return runOn(*package_, shapes, inputs, allocate, hasBegun);
  builds().passOnMessages(caller);
  builds().axes().requireFit(shapes);
  for (Attempts attempts;; hasBegun = false) {
    const BuildList::Entry entry = builds().forRun(shapes, attempts, caller);
    // A build frees a copy of the weights, as does a host that has handed them over. The C library
    // would keep those pages.
    if (!hasRun_.test_and_set() || entry.isNew) malloc_trim(0);
    // A bound that was raised for this run alone stays only if it serves it.
    const auto forget = [&] {
      if (entry.isNew && attempts.maxExtent > Attempts().maxExtent) builds().drop(entry.build);
    };
    try {
      const int outputs = runOn(*entry.module, shapes, inputs, allocate, hasBegun);
      builds().noteSuccess(entry.build, shapes);
      return outputs;
    } catch (const Error& error) {
      forget();
      if (!learnFrom(error, *entry.build, hasBegun, attempts)) throw;
    } catch (const std::bad_alloc&) {
      forget();
      throw;
    }
  }
}

Package Engine::packageToShip(const Caller& caller) {
  Package package = package_ ? package_->package() : builds().forAllRuns(caller);
  package.manifest.model = printJson(declaration_.forPackage().asJson());
  package["mod.json"] = {"mod.json", print(package.manifest)};
  return package;
}

void Engine::save(const std::string& path, const Caller& caller) {
  requireSeparateOutput(path, package_ ? std::vector<std::string>() : builds().files().paths());
  requireNoDatabase(path);
  writePackage(packageToShip(caller), path);
}

}  // namespace hone
