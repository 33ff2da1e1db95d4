#pragma once

#include "compiler/package/member.h"
#include "compiler/package/model_source.h"

namespace hone {

/// What a package is made of.
struct PackageParts {
  const IrModule& module;
  const Target& target;
  const std::vector<Executable>&
      executables;  ///< One for each variant, of which `target` is the first.
  Manifest& manifest;
  std::shared_ptr<const UnnamedFile> params;  ///< A header, and all the constants.
};

/// The files of one format, but for mod.json.
std::vector<PackageMember> sharedLibraryMembers(const PackageParts& model);
std::vector<PackageMember> modelLibraryMembers(const PackageParts& model);

/// One C file with all the kernels of the c target.
std::string kernelSource(const Executable& executable);

}  // namespace hone
