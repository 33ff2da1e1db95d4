// Reads the tables of a verified file, whose entries may still point nowhere.
#pragma once

#include "compiler/frontend/tflite/node.h"

namespace hone {

template <class T>
int sizeOf(const flatbuffers::Vector<T>* list) {
  return list == nullptr ? 0 : static_cast<int>(list->size());
}

template <class T>
const T& entry(const flatbuffers::Vector<flatbuffers::Offset<T>>* list, int64_t position,
               std::string_view what) {
  require(position >= 0 && position < sizeOf(list),
          "there is no {} {}; the file is damaged, so convert the model again", what, position);
  return *list->Get(position);
}

std::string nameOf(const tfl::Subgraph& graph, int64_t tensor);
std::string labelOf(const tfl::Subgraph& graph, const tfl::Operator& op);
/// What a VAR_HANDLE stands for, in any subgraph.
std::string variableOf(const tfl::Operator& handle);
/// The operator's name in the registry.
std::string typeOf(const tfl::Model& model, const tfl::Operator& op);

}  // namespace hone
