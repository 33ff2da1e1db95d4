// Changes to an ONNX graph that come before its translation.
#pragma once

#include <onnx/onnx_pb.h>

#include "compiler/frontend/import_options.h"

namespace hone {

/// An optional input is then one that every run must give.
void unwrapOptionals(onnx::GraphProto& graph);

/// Makes these tensors the outputs, and drops all that they do not need, inputs too.
void cutAt(onnx::GraphProto& graph, const std::vector<std::string>& outputNames);

/// Opens each of the first two axes of an input that is fixed at 1, and that the user gives another
/// extent. Returns the first such axis, by its input.
std::optional<std::pair<std::string, int>> openBatch(onnx::GraphProto& graph,
                                                     const ImportOptions& options);

/// As ImportOptions::detachedAxes says.
void detachAxes(onnx::GraphProto& graph, const std::set<std::string>& axes);

}  // namespace hone
