#pragma once

// A complex tensor is one whose last axis holds a real and an imaginary part.

#include "compiler/ops/value.h"

namespace hone {

/// The first `kept` bins of the discrete Fourier transform along the last axis but one. With a last
/// axis of 1, the signal is real.
Value fourierTransform(const Value& signal, int64_t kept);
Value inverseFourierTransform(const Value& spectrum);

Value conjugate(const Value& z);

/// Cut, or padded with zeros, to this length.
Value withLength(const Value& x, int64_t axis, int64_t length);

}  // namespace hone
