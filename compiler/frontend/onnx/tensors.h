#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/support/tensor.h"

namespace onnx {
class TensorProto;
}

namespace hone {

/// Reads the tensors of one model, from its own file or from data files in its folder.
class OnnxTensorReader {
 public:
  /// `copies` are as in ImportOptions.
  OnnxTensorReader(std::string modelPath, std::map<std::string, std::string> copies)
      : modelPath_(std::move(modelPath)), copies_(std::move(copies)) {}

  Tensor read(const onnx::TensorProto& proto);
  /// Its bytes as they are stored, taken to be of that type.
  Tensor readStored(const onnx::TensorProto& proto, const TensorType& type);
  const std::vector<std::string>& dataFiles() const { return dataFiles_; }

 private:
  Tensor readExternal(const onnx::TensorProto& proto, const TensorType& type);

  std::string modelPath_;
  std::map<std::string, std::string> copies_;
  std::vector<std::string> dataFiles_;
};

/// Whether its elements have four bits. They are read as bytes.
bool holdsNibbles(const onnx::TensorProto& proto);

}  // namespace hone
