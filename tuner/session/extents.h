// The *extents* of a build are the import options that say which shapes it takes.
#pragma once

#include "compiler/frontend/import_options.h"
#include "compiler/support/json.h"

namespace hone {

Json extentsAsJson(const ImportOptions& options);
/// All other options are left at their defaults.
ImportOptions extentsFromJson(const Json& json);

}  // namespace hone
