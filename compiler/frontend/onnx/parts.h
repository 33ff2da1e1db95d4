// Which parts of an ONNX graph hone takes, for a host that runs the rest itself. The nodes must be
// in topological order, and the graph must declare the types that are known.
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <string>
#include <vector>

namespace hone {

/// For each node, why the importer refuses it, or else nothing. What depends on the shapes of a run
/// counts as taken. `copies` are as in ImportOptions.
std::vector<std::string> refusalsOf(const onnx::ModelProto& model,
                                    const std::map<std::string, std::string>& copies);

/// The fewest parts that hold the other nodes, and that can each run as one. `refusals` receives
/// those nodes too whose values could not be handed over, or whose part is too small to repay that.
std::vector<std::vector<int>> partsOf(const onnx::GraphProto& graph,
                                      std::vector<std::string>& refusals);

}  // namespace hone
