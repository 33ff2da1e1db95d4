#pragma once

#include <string>
#include <vector>

#include "compiler/graph/graph.h"

namespace hone {

/// The inputs of one run, in the model's order.
using Sample = std::vector<Tensor>;

/// Reads the .npz files of a folder in the order of their names, or one such file. Fails unless
/// each has just the inputs of `model`.
std::vector<Sample> readSamples(const std::string& path, const Graph& model);

/// It depends on the values alone.
std::string hashOf(const std::vector<Sample>& samples);

}  // namespace hone
