#pragma once

#include "compiler/package/shared_module.h"
#include "tuner/api/hone/hone.h"

namespace hone::v1 {

struct Module::State {
  explicit State(Package package, std::vector<std::string> modelFiles = {})
      : shared(std::move(package)), modelFiles(std::move(modelFiles)) {}

  /// An action that may change the model's state. `use` is a function of SharedModule.
  void change(decltype(&SharedModule::use) use, const SharedModule::Action& action) {
    (shared.*use)(carried, [&](hone::Module& context) {
      if (shared.manifest().keepsTensors()) heldTokens.reset();
      action(context);
    });
  }

  SharedModule shared;
  CarriedState carried;
  std::vector<std::string> modelFiles;
  /// The text that the model's state holds, if a Generation has left it there.
  std::optional<std::vector<int64_t>> heldTokens;
};

}  // namespace hone::v1
