#pragma once

#include <string>
#include <vector>

#include "compiler/graph/ir_module.h"

namespace hone {

/// The inputs of one run.
struct Sample {
  std::vector<Tensor> inputs;  ///< In the graph's order. A state has its first values.
  Point point;
};

/// `path` is a folder with one .npz file for each run, or one such file.
std::vector<Sample> readSamples(const std::string& path, const IrModule& model);

std::string hashOf(const std::vector<Sample>& samples);

}  // namespace hone
