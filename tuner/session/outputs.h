#pragma once

#include <string>
#include <vector>

namespace hone {

/// Fails if writing `output` would destroy one of `inputs`, or cannot work.
void requireSeparateOutput(const std::string& output, const std::vector<std::string>& inputs);

/// Fails if `output` is a database, which writing something else would destroy.
void requireNoDatabase(const std::string& output);

}  // namespace hone
