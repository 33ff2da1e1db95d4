#pragma once

#include <functional>

namespace hone {

/// Calls `work` with each number below `items`, on all cores. Between items, this thread alone
/// calls `poll`, whose exception cancels the rest.
void onAllCores(int items, const std::function<void()>& poll, const std::function<void(int)>& work);

}  // namespace hone
