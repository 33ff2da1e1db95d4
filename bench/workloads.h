#pragma once

#include <string>
#include <vector>

#include "compiler/loops/program.h"

namespace hone::bench {

struct NamedProgram {
  std::string name;
  Program program;
};

/// Layers of the kinds that take the time in convolutional networks and transformers.
std::vector<NamedProgram> typicalLayers();

}  // namespace hone::bench
