#pragma once

#include "compiler/package/model_source.h"

namespace hone {

/// A planned model, whose constants are in kConstantsFile in `folder`.
struct PlannedModel {
  const IrModule& module;
  const Target& target;
  const std::vector<ModelPlan>& plans;  ///< One for each variant, of which `target` is the first.
  Manifest& manifest;
  std::string folder;
};

/// These write the files of one format, but for mod.json, and return their names.
std::vector<std::string> writeSharedLibrary(const PlannedModel& model);
std::vector<std::string> writeModelLibrary(const PlannedModel& model);

/// One C file with all the kernels of the c target.
std::string kernelSource(const ModelPlan& plan);

}  // namespace hone
