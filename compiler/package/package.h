#pragma once

#include <string>
#include <vector>

#include "compiler/package/manifest.h"
#include "compiler/package/member.h"

namespace hone {

/// What hone compile writes as a tar.
struct Package {
  Manifest manifest;
  std::vector<PackageMember> members;

  /// Fails if there is none of that name.
  PackageMember& operator[](std::string_view name);
  /// Its mod.so. Fails unless that is the manifest's.
  PackageMember& library();
};

/// Whether the file is a tar, as a package is.
bool isPackage(const std::string& path);

void writePackage(const Package& package, const std::string& path);

/// Fails on a Model Library Format archive, and on damaged parameters.
Package readPackage(const std::string& path);

/// Of a package of either format.
Manifest manifestOf(const std::string& path);

}  // namespace hone
