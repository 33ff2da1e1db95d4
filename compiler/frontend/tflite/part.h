#pragma once

#include "compiler/frontend/import_options.h"
#include "compiler/frontend/tflite/tables.h"

namespace hone {

/// What is compiled of a file: one subgraph, or what some of its tensors need of it.
struct TflitePart {
  struct Port {
    std::string name;
    int64_t tensor = 0;
  };

  /// The whole subgraph, with the names of its tensors.
  explicit TflitePart(const tfl::Subgraph& graph);

  const tfl::Subgraph* graph;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<const tfl::Operator*> operators;
};

std::vector<std::string> signaturesOf(const tfl::Model& model);

/// By --signature and --output-names. Without a signature it takes the first subgraph, and adds a
/// warning if there was a choice.
TflitePart choosePart(const tfl::Model& model, const ImportOptions& options,
                      std::vector<std::string>& warnings);

/// The part, and the subgraphs that it may call.
std::vector<TflitePart> partsBehind(const tfl::Model& model, const TflitePart& part);

}  // namespace hone
