// A build in the background is a process of its own. So it can have a low priority, ends at once
// when it is no longer wanted, takes its memory with it, and holds no lock when its program forks.
#pragma once

#include "tuner/engine/build_order.h"

namespace hone {

/// The first argument that makes the hone command such a process.
constexpr std::string_view kBuildProcessWord = "--build-for-session";

/// The listener hears of it once it has ended.
ListedPackage buildInProcess(const BuildOrder& order, const OpenFiles& files, const Caller& caller);

/// What that process does. `orderPath` follows the word on its command line.
void serveBuildOrder(const std::string& orderPath);

}  // namespace hone
