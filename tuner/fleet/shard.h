#pragma once

#include <optional>

#include "compiler/target/target.h"
#include "extract/tasks.h"

namespace hone {

struct Shard {
  int index = 0;  ///< From 0.
  int count = 1;
};

constexpr int kMostShards = 100000;

/// From `K/N`. N/N is 0/N, so that arrays which count from 0 and from 1 both work.
std::optional<Shard> parseShard(const std::string& text);

/// The index of the shard of each item, such that the shards' costs are nearly equal.
std::vector<int> balance(const std::vector<double>& costs, int shards);

/// Those of `numbers` that are in `shard`, by the tasks' estimated shares of the run time. It
/// depends on nothing but the arguments, so shards that never meet agree.
std::vector<int> numbersIn(const Shard& shard, const std::vector<int>& numbers,
                           const std::vector<Task>& tasks, const Target& target);

}  // namespace hone
