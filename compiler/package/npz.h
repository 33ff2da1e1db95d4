#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/support/tensor.h"

namespace hone {

/// Reads the arrays of a NumPy archive, compressed or not, as the types in `expected`.
///
/// Byte order and Fortran order are converted, and so is an element type if every value survives.
/// Any other difference, or a name that is not expected, is an error. An axis that varies may have
/// any extent.
std::map<std::string, Tensor> readNpz(const std::string& path,
                                      const std::map<std::string, TensorType>& expected);

/// The same for a sample, which need not be exact. Floats are rounded, and further arrays are
/// passed over. Where one array is expected, it may have any name, or be an .npy file.
std::map<std::string, Tensor> readSample(const std::string& path,
                                         const std::map<std::string, TensorType>& expected);

/// Of the arrays in a sample. None for an .npy file.
std::vector<std::string> arrayNamesIn(const std::string& path);

void writeNpz(const std::string& path, const std::vector<std::pair<std::string, Tensor>>& arrays);

}  // namespace hone
