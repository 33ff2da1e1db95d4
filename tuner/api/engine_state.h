#pragma once

#include "tuner/api/state.h"
#include "tuner/engine/engine.h"

namespace hone::v1 {

struct Engine::State : hone::Engine {
  using hone::Engine::Engine;
};

/// The two halves of openEngine(), with operators of the user's own. If any files are `given`,
/// `path` is only a name. Without `checksDims`, ranges of names that the model lacks are ignored.
Engine unstartedEngine(const std::string& path, const OpenFiles& given,
                       const EngineOptions& options, CustomOperators custom,
                       bool checksDims = true);
void startEngine(const Engine& engine, const Hooks& hooks);

}  // namespace hone::v1
