#pragma once

#include <onnx/onnx_pb.h>

#include "tuner/provider/host.h"

namespace hone::provider {

/// One of ONNX Runtime's graphs as an ONNX model. Its large constants are in one data file, so that
/// it may exceed protobuf's 2 GB.
struct GraphModel {
  /// The graph that takes and gives these values, of which the constants stay inside.
  GraphModel(const Ort::ConstGraph& graph, const std::vector<Ort::ConstValueInfo>& inputs,
             const std::vector<Ort::ConstValueInfo>& outputs);

  /// As ImportOptions::copies has them.
  std::map<std::string, std::string> dataPaths() const;
  OpenFiles files() const;

  onnx::ModelProto proto;
  std::shared_ptr<const UnnamedFile> data = UnnamedFile::inTempFolder();
};

}  // namespace hone::provider
