#pragma once

#include "tuner/api/state.h"
#include "tuner/engine/engine.h"

namespace hone::v1 {

struct Engine::State : hone::Engine {
  using hone::Engine::Engine;
};

/// The two halves of openEngine(), with operators of the user's own. `content` is the model's, if
/// `path` is only a name. Without `checksDims`, ranges of names that the model lacks are ignored.
Engine unstartedEngine(const std::string& path, std::optional<std::string_view> content,
                       const EngineOptions& options, CustomOperators custom,
                       bool checksDims = true);
void startEngine(const Engine& engine, const Hooks& hooks);

}  // namespace hone::v1
