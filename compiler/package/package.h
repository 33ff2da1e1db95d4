#pragma once

#include <string>
#include <vector>

#include "compiler/package/manifest.h"

namespace hone {

/// Whether the file is a tar, as a package is.
bool isPackage(const std::string& path);

void writePackage(const std::string& folder, const std::vector<std::string>& members,
                  const std::string& path);

/// Extracts mod.so, mod.h, mod.json and mod.params. Fails on a Model Library Format archive, and on
/// damaged parameters.
void extractPackage(const std::string& path, const std::string& folder);

/// Of a package of either format.
Manifest manifestOf(const std::string& path);

}  // namespace hone
