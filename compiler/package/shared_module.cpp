#include "compiler/package/shared_module.h"

#include <cstring>

#include "compiler/support/error.h"
#include "compiler/support/fork_safety.h"

namespace hone {
namespace {

void setRandomStates(const Module& context, uint32_t run, uint64_t seed) {
  const std::vector<std::string>& states = context.manifest().states;
  for (int i = 0; i < count(states); ++i) {
    const std::span<char> place = context.state(i);
    std::memcpy(place.data(), states[i] == kSeedState ? static_cast<void*>(&seed) : &run,
                place.size());
  }
}

}  // namespace

SharedModule::SharedModule(Package package) : package_(std::move(package)) {}

Package SharedModule::package() {
  const std::lock_guard lock(firstLoad_);
  return package_;
}

void SharedModule::load() {
  if (isLoaded_) return;
  require(!manifest().libraryHash.empty(),
          "this module is code to build into firmware; save it, or compile for this machine");
  const std::lock_guard lock(firstLoad_);
  if (isLoaded_) return;
  first_ = std::make_shared<Module>(package_);
  // The objects of runtime crt have one workspace between them.
  takesTurns_ = manifest().keepsTensors() || manifest().runtime == "crt" ||
                (!manifest().states.empty() && first_->state(0).empty());
  idle_ = {first_};
  isLoaded_ = true;
}

std::shared_ptr<Module> SharedModule::takeContext() {
  if (const auto lock = lockBriefly(); !idle_.empty()) {
    std::shared_ptr<Module> context = std::move(idle_.back());
    idle_.pop_back();
    return context;
  }
  return std::make_shared<Module>(package_);
}

void SharedModule::giveBack(std::shared_ptr<Module> context) {
  const auto lock = lockBriefly();
  idle_.push_back(std::move(context));
}

void SharedModule::use(CarriedState& carried, const Action& action) {
  load();
  if (takesTurns_) {
    const std::lock_guard turn(carried.turn);
    if (carried.holder && carried.holder != first_) first_->takeStateFrom(*carried.holder);
    carried.holder = first_;
    return action(*first_);
  }
  const std::shared_ptr<Module> context = takeContext();
  try {
    action(*context);
  } catch (...) {
    giveBack(context);
    throw;
  }
  giveBack(context);
}

void SharedModule::run(CarriedState& carried, const Action& action) {
  load();
  if (takesTurns_ || manifest().states.empty()) return use(carried, action);
  const uint32_t number = carried.runs++;
  try {
    use(carried, [&](Module& context) {
      setRandomStates(context, number, carried.seed);
      action(context);
    });
  } catch (...) {
    // A run that fails leaves the sequence as it was, unless another has gone on with it.
    uint32_t next = number + 1;
    carried.runs.compare_exchange_strong(next, number);
    throw;
  }
}

}  // namespace hone
