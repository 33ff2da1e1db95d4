#pragma once

#include "compiler/frontend/model.h"
#include "compiler/package/manifest.h"
#include "compiler/support/json.h"

namespace hone {

/// What a model's file says of itself. It is kept, since reading a large file for it is slow.
struct Declaration {
  using Port = ModelSummary::Port;

  static Declaration of(const ModelFile& file);
  /// As a session saved it, or else from the package's own interface.
  static Declaration of(const Manifest& manifest);
  static Declaration from(const Json& json);

  Json asJson() const;
  /// Without what only a build needs.
  Declaration forPackage() const { return {inputs, outputs, metadata}; }

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  ModelSummary::Metadata metadata;
  std::set<std::string> operators;
  std::set<std::string> dataLocations;
};

}  // namespace hone
