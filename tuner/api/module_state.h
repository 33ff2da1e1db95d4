#pragma once

#include <mutex>

#include "compiler/package/module.h"
#include "compiler/support/error.h"
#include "tuner/api/hone/hone.h"

namespace hone::v1 {

struct Module::State {
  Package package;
  std::vector<std::string> modelFiles;
  std::mutex mutex;
  /// Loaded at the first run, so that a module for another machine can still be saved.
  std::optional<hone::Module> loaded;
  /// The text that the model's state holds, if a Generation has left it there.
  std::optional<std::vector<int64_t>> heldTokens;

  /// One caller at a time.
  template <class Action>
  auto use(const Action& action) {
    require(!package.manifest.libraryHash.empty(),
            "this module is code to build into firmware; save it, or compile for this machine");
    const std::lock_guard lock(mutex);
    return action(loaded ? *loaded : loaded.emplace(package));
  }

  /// The same for what may change the model's state.
  template <class Action>
  auto change(const Action& action) {
    return use([&](hone::Module& module) {
      heldTokens.reset();
      return action(module);
    });
  }
};

}  // namespace hone::v1
