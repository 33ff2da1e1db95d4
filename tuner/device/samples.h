#pragma once

#include <string>
#include <vector>

#include "compiler/graph/ir_module.h"

namespace hone {

struct SampleRun {
  std::string file;
  std::vector<Tensor> inputs;  ///< Those that a caller passes.
  Point point;                 ///< A data-dependent extent is in the middle of its range.
  int64_t tokens = 0;          ///< Of each sequence, if the model is a decoder.

  bool isStep() const { return tokens == 1; }
};

/// Runs in order, from a reset.
using Sample = std::vector<SampleRun>;

/// Without state, each file is a sample. With state, each folder is one, and a new one begins
/// wherever a program would have to reset the model. A decoder takes the end of each prompt a
/// token at a time, and a prompt needs no more than its tokens.
std::vector<Sample> readSamples(const std::string& path, const IrModule& model);

std::string hashOf(const Sample& sample);
std::string hashOf(const std::vector<Sample>& samples);

/// Of every run.
std::vector<Point> pointsOf(const std::vector<Sample>& samples);

}  // namespace hone
