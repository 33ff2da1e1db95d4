// What --input-value and --output-names mean in any format, and how a translation ends.
#pragma once

#include "compiler/frontend/model.h"
#include "compiler/ops/value.h"

namespace hone {

/// The constant that `text` stands for: one number for all elements, or each of them. An extent of
/// -1 in `shape` is open, and the last of those takes as many numbers as there are.
Value constantInput(Builder& builder, const std::string& text, DType dtype, Shape shape);

/// Fails if a value is given for anything but one of `inputs`.
void requireKnownValues(const ImportOptions& options, const std::vector<std::string>& inputs);

/// Each of `given` is one of `tensors`, or a list of them with commas or spaces between.
std::vector<std::string> chosenOutputs(const std::vector<std::string>& given,
                                       const std::vector<std::string>& tensors);

/// Gives the builder the dimensions of the inputs, and the user's bound for any others.
void startTranslation(Builder& builder, const std::vector<Dimension>& dimensions,
                      const ImportOptions& options);

/// The model of a graph that has its outputs.
Model finishTranslation(Builder& builder, std::vector<State> states = {});

}  // namespace hone
