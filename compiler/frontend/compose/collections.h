#pragma once

// Sequences and optionals exist only while a model is translated. Each is a node that no kernel
// reads, and whose operands are its tensors.

#include "compiler/ops/value.h"

namespace hone {

enum class Collection : uint8_t {
  Sequence,  ///< Of its operands.
  Stacked,   ///< A sequence whose length varies, as the first axis of its one operand.
  Growing,   ///< Whatever a loop has appended in its trips before, and then its operands.
  Nothing,   ///< An optional without a value. Any other optional is just that value.
};

Value collectionOf(Builder& builder, Collection kind, const Values& parts = {});
/// A Growing one without operands, which is told from every other.
Value newGrowingSequence(Builder& builder);
/// The same collection with other operands.
Value withParts(const Value& collection, const Values& parts);
/// Whether they are of one kind, and have grown from the same sequence if they grow.
bool isSameForm(const Value& a, const Value& b);

bool isCollection(const Value& value);
bool isCollection(const Value& value, Collection kind);
Values partsOf(const Value& collection);

/// Fails unless it is a sequence of a fixed length.
Values elementsOf(const Value& sequence);

/// The sequence of the rows of a tensor.
Value unstacked(const Value& rows);

}  // namespace hone
