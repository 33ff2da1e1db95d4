#pragma once

#include <atomic>

#include "tuner/engine/builds.h"

namespace hone {

/// Gives the memory of an output. After a failed attempt it is asked again, from the first on.
using OutputAllocator = std::function<void*(int position, const NamedType&)>;

/// Runs a model on any shapes, for any number of callers; or a package, on those that it takes.
class Engine {
 public:
  /// Builds nothing yet. If any files are `given`, `path` is only a name.
  Engine(const std::string& path, const OpenFiles& given, EngineSettings settings);

  const Declaration& declaration() const { return declaration_; }
  bool isPackage() const { return package_ != nullptr; }
  /// Fails for a package.
  Builds& builds();

  /// Takes up the records and earlier builds, and builds a model that has only one shape.
  void start(const Caller& caller);

  /// Returns the number of outputs.
  int run(const Shapes& shapes, const void* const* inputs, const OutputAllocator& allocate,
          const Caller& caller);

  /// One package for all the shapes that have run, with the records and the metadata.
  Package packageToShip(const Caller& caller);
  void save(const std::string& path, const Caller& caller);

 private:
  /// `hasBegun` tells a shape that the module refuses at once from one that a branch refuses.
  int runOn(SharedModule& module, const Shapes& shapes, const void* const* inputs,
            const OutputAllocator& allocate, bool& hasBegun);

  std::string path_;
  std::optional<Builds> builds_;
  ModuleRef package_;
  Declaration declaration_;
  CarriedState carried_;
  std::atomic_flag hasRun_;
};

}  // namespace hone
