// A model that is given as open files, and not by a path.
#pragma once

#include <map>

#include "compiler/support/unnamed_file.h"

namespace hone {

/// As ImportOptions::copies names them.
using OpenFiles = std::map<std::string, std::shared_ptr<const UnnamedFile>>;

/// Those of a model that has no data files.
OpenFiles filesHolding(std::string_view model);

/// For ImportOptions::copies. They hold while the files stay open.
std::map<std::string, std::string> copiesOf(const OpenFiles& files);

}  // namespace hone
