#pragma once

#include "compiler/package/model_source.h"

namespace hone {

/// The part of a model that needs no heap and no operating system, with the entry points of TVM's
/// AOT executor. docs/embedded.md lists them.
class StaticSource {
 public:
  StaticSource(const Executable& executable, const Manifest& manifest, const IrModule& module);

  std::string headerName() const { return prefix_ + ".h"; }
  std::string header(bool declaresReset) const;

  /// To follow the header and, with link-params, a definition of HONE_LINKED_CONSTANTS.
  std::string source() const;

  /// That definition in plain C.
  std::string constantArray(std::string_view bytes) const;

  /// To follow the source: the functions of mod.h, for a shared library.
  std::string hostedInterface() const;

  /// The function that starts the state over, where there is no mod.h to have one.
  std::string resetSource() const;

 private:
  bool hasState() const { return !executable_.states.states.empty(); }
  std::string paramsName() const;
  std::string stateFunctions() const;
  /// Within the state, or -1 if every operator has a seed of its own.
  int64_t seedOffset() const;
  std::string structs() const;
  std::string tables() const;
  std::string entryPoints() const;
  std::string mainSignature() const;
  std::string runSignature() const;

  const Executable& executable_;
  const Manifest& manifest_;
  std::string prefix_;
  std::vector<NamedType> tensors_;  ///< The inputs and then the outputs, under distinct C names.
  bool isUnpacked_ = false;
  bool hasStructs_ = false;
  bool isSystemLib_ = false;
};

/// With the state, which lies in the workspace too.
int64_t staticWorkspaceBytes(const Executable& executable);

}  // namespace hone
