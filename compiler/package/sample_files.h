#pragma once

#include <string>
#include <vector>

namespace hone {

/// In order, where `path` is a folder with one .npz file for each run, or one such file.
std::vector<std::string> sampleFiles(const std::string& path);

}  // namespace hone
