#pragma once

#include "compiler/package/manifest.h"

namespace hone {

/// A name from the model, with all that could end a comment or join lines spelled in hex.
std::string commentText(const std::string& name);

/// mod.h
std::string modelHeader(const Manifest& manifest);

}  // namespace hone
