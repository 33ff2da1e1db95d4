#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"

namespace hone {

using InputShapes = std::map<std::string, Shape>;

/// Parses `a:[1,3,224,224] b:[1]`. A name may hold colons, dots and slashes.
InputShapes parseInputShapes(const std::string& text);

struct Model {
  Graph graph;
  std::vector<std::string> warnings;
};

/// Reads a model file, with every input bound to a static shape.
Model loadModel(const std::string& path, const InputShapes& shapes);

Model importOnnx(std::string bytes, const InputShapes& shapes);

}  // namespace hone
