#pragma once

#include "compiler/frontend/compose/recurrent.h"
#include "compiler/frontend/tflite/node.h"

namespace hone {

inline Activation recurrentActivation(tfl::Activation kind) {
  return [=](const Value& x) {
    return kind == tfl::Activation::TANH ? x.op("tanh") : activate(x, kind);
  };
}

/// UNIDIRECTIONAL_SEQUENCE_LSTM, on floats or with int8 data and an int16 memory.
Value convertSequenceLstm(const TfliteNode& node);

}  // namespace hone
