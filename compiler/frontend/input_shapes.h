#pragma once

#include <map>
#include <string>

#include "compiler/support/tensor.h"

namespace hone {

using InputShapes = std::map<std::string, Shape>;

/// Parses `a:[1,3,224,224] b:[1]`. A name may hold colons, dots and slashes.
InputShapes parseInputShapes(const std::string& text);

/// Fails if a shape is given for anything but one of `inputs`.
void requireKnownInputs(const InputShapes& shapes, const std::vector<std::string>& inputs);

}  // namespace hone
