#pragma once

#include <atomic>
#include <mutex>

#include "compiler/package/module.h"
#include "compiler/runtime/seed.h"

namespace hone {

/// What a model carries from one run to the next. Several builds of it may share one.
struct CarriedState {
  std::mutex turn;
  std::shared_ptr<Module> holder;  ///< The context that has the tensors, under `turn`.
  /// All that random numbers need. Any context can be told these, so they make no one wait.
  std::atomic<uint32_t> runs;
  uint64_t seed = hone_fresh_seed();
};

/// A package that many threads run. Each caller has a *context* for as long as it needs one: a
/// Module with its own workspace, on the same code and weights. Where the model keeps tensors,
/// there is one context, and callers take turns.
class SharedModule {
 public:
  using Action = std::function<void(Module&)>;

  /// It is loaded at its first use, so that a package for another machine can still be saved.
  explicit SharedModule(Package package);

  const Manifest& manifest() const { return package_.manifest; }
  const ScatteredConstants* constants() const { return package_.constants.get(); }
  Package package();

  void use(CarriedState& carried, const Action& action);
  /// The same for an action that runs the model.
  void run(CarriedState& carried, const Action& action);

  /// Does now what its first use would.
  void load();

 private:
  std::shared_ptr<Module> takeContext();
  void giveBack(std::shared_ptr<Module> context);

  Package package_;
  std::mutex firstLoad_;  ///< That moves the package's members.
  std::shared_ptr<Module> first_;
  std::atomic<bool> isLoaded_;
  bool takesTurns_ = false;
  std::vector<std::shared_ptr<Module>> idle_;
};

}  // namespace hone
