#pragma once

#include <mutex>

namespace hone {

/// One lock for the short steps of all that callers share. A fork waits for it, so the child never
/// finds it held by a thread that it lacks. Nothing may block, or take it again, under it.
[[nodiscard]] std::unique_lock<std::mutex> lockBriefly();

}  // namespace hone
