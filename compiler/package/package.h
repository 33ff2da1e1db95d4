#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/package/manifest.h"
#include "compiler/package/member.h"

namespace hone {

/// The constants of a package that shares them with others.
struct ScatteredConstants {
  std::map<size_t, const char*> places;  ///< By their offsets in a parameter file.
  std::vector<std::shared_ptr<const void>> owners;
};

/// What hone compile writes as a tar.
struct Package {
  Manifest manifest;
  std::vector<PackageMember> members;
  std::shared_ptr<const ScatteredConstants> constants;  ///< If it has no mod.params.

  /// Fails if there is none of that name.
  PackageMember& operator[](std::string_view name);
  void drop(std::string_view name);
  /// Its mod.so. Fails unless that is the manifest's.
  PackageMember& library();
};

/// Whether the file is a tar, as a package is.
bool isPackage(const std::string& path);

void writePackage(const Package& package, const std::string& path);

/// The same, straight into a file that is there for it.
void writeMembers(const Package& package, const std::string& path);
/// Those of these names that the file has, and its manifest.
Package readMembers(const std::string& path, std::span<const std::string_view> names);

/// Fails on a Model Library Format archive, and on damaged parameters.
Package readPackage(const std::string& path);

/// Of a package of either format.
Manifest manifestOf(const std::string& path);

}  // namespace hone
