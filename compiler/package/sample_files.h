#pragma once

#include <string>
#include <vector>

namespace hone {

/// The .npz and .npy files of the folder `path`, and then those of each of its subfolders, as one
/// list each. Numbers in their names count by value. `path` may also be one such file.
std::vector<std::vector<std::string>> sampleStreams(const std::string& path);

}  // namespace hone
