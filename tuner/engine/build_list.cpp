#include "tuner/engine/build_list.h"

#include "compiler/support/fork_safety.h"
#include "tuner/engine/range_planner.h"

namespace hone {
namespace {

constexpr size_t kMostBuilds = 12;

}  // namespace

// Unloading a module takes long, so whatever leaves the list outlives the lock.

std::vector<BuildRef> BuildList::builds() const {
  const auto lock = lockBriefly();
  std::vector<BuildRef> all(entries_.size());
  std::ranges::transform(entries_, all.begin(), &Entry::build);
  return all;
}

BuildList::Entry BuildList::find(const std::function<bool(const Build&)>& suits) {
  const auto lock = lockBriefly();
  const auto found =
      std::ranges::find_if(entries_, [&](const Entry& one) { return suits(*one.build); });
  if (found == entries_.end()) return {};
  found->lastUse = ++clock_;
  return *found;
}

void BuildList::put(Entry entry) {
  Entry old;
  const auto lock = lockBriefly();
  entry.lastUse = ++clock_;
  const auto same = std::ranges::find(entries_, entry.build->key,
                                      [](const Entry& one) { return one.build->key; });
  if (same != entries_.end()) {
    if (entry.module) old.module = std::exchange(same->module, std::move(entry.module));
    same->isCached = same->isCached || entry.isCached;
    return;
  }
  if (entries_.size() == kMostBuilds) {
    const auto unused = std::ranges::min_element(entries_, {}, &Entry::lastUse);
    old = std::move(*unused);
    entries_.erase(unused);
  }
  const auto isLater = [&](const Entry& other) {
    return !entry.build->order.isQuick &&
           (other.build->order.isQuick || varies(other.build->order.extents) ||
            !varies(entry.build->order.extents));
  };
  const auto place = std::ranges::find_if(entries_, isLater);
  entries_.insert(place, std::move(entry));
}

void BuildList::drop(const BuildRef& build) {
  Entry old;
  const auto lock = lockBriefly();
  const auto found =
      std::ranges::find(entries_, build->key, [](const Entry& one) { return one.build->key; });
  if (found == entries_.end()) return;
  old = std::move(*found);
  entries_.erase(found);
}

void BuildList::unloadUnlike(const ModuleRef& module) {
  std::vector<ModuleRef> old;
  const auto lock = lockBriefly();
  for (Entry& entry : entries_) {
    if (!entry.module || !entry.isCached) continue;
    const auto& owners = entry.module->constants()->owners;
    if (!owners.empty() && !contains(module->constants()->owners, owners[0]))
      old.push_back(std::move(entry.module));
  }
}

}  // namespace hone
