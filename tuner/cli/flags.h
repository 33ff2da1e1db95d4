#pragma once

#include <CLI/CLI.hpp>

#include "tuner/cli/commands.h"

namespace hone::cli {

/// Adds the flags that give a model its extents and its state.
void addImportFlags(CLI::App& command, ModelFlags& flags);

/// Adds the flags that tune and compile share: those of the model, the registries and the passes.
/// `config` holds the --config that may stand before the command too.
void addModelFlags(CLI::App& command, ModelFlags& flags, std::string& config,
                   const std::string& modelName = "MODEL");

/// Once `command` is parsed, fills in from the configuration what its flags left open. Returns
/// false if it has printed the result, as --print-config asks, so that nothing is left to do.
bool completeFlags(CLI::App& command, ModelFlags& flags, const std::string& config);

/// Adds those of tvmc's flags for this command that hone ignores or refuses.
void addTvmcFlags(CLI::App& command);

/// A script for bash, zsh or fish.
std::string completionScript(const CLI::App& app, const std::string& shell);

}  // namespace hone::cli
