// The attributes by which an operator computes more cheaply, and less exactly.
#pragma once

#include <optional>

#include "compiler/graph/graph.h"
#include "compiler/loops/program.h"

namespace hone {

/// What the `narrow` attribute of a float32 product rounds its operands to. Numbered as in ONNX.
enum class NarrowFormat : uint8_t {
  UInt8 = 2,  ///< Of data that is not negative. The weights are Int8.
  Int8 = 3,
  Int16 = 5,
  Float16 = 10,
  Bfloat16 = 16,
};

/// Nothing without the attribute. Fails on a number that is no format.
std::optional<NarrowFormat> narrowFormatOf(const Attrs& attrs, std::string_view name = "narrow");

std::string_view nameOf(NarrowFormat format);

/// Whether the scale of a line comes from its L2 norm, which keeps every sum within its type.
inline bool isScaledByNorm(NarrowFormat format) {
  return format == NarrowFormat::Int16 || format == NarrowFormat::Float16;
}

/// The most terms whose sum is sure to fit an int32.
int64_t mostTermsOf(NarrowFormat format);

/// Whether it rounds floats to the narrow operands of a product.
bool isNarrowed(const Stage& stage);
bool isNarrowed(const Program& program);

/// As ":int16:winograd4" or ":rough"; empty for an exact operator.
std::string arithmeticSuffix(const Node& node);

Graph withExactArithmetic(const Graph& function);

/// The arithmetic of `function` as the model defines it, whatever the attributes make of that.
double flopsOf(const Graph& function);

}  // namespace hone
