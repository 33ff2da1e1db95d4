#include "compiler/loops/micro_kernel.h"

#include <algorithm>
#include <array>

namespace hone {
namespace {

constexpr auto kMicroKernels = [] {
  using enum ScalarOp;
  using enum DType;
  using enum MicroKernel::Emission;
  // The addition after a pmaddwd often finds a port that cannot multiply.
  // clang-format off
  return std::to_array<MicroKernel>({
    // name        feature       dot         word    rows, columns, words, slots
    {"pmaddwd",   "avx512bw",   DotPairs,   Int32,   1, 16,  1, 1.5, Products,  "x86.avx512.pmaddw.d.512"},
    {"vpdpwssd",  "avx512vnni", DotPairs,   Int32,   1, 16,  1, 1,   OnWords,   "x86.avx512.vpdpwssd.512"},
    {"pmaddwd",   "avx2",       DotPairs,   Int32,   1,  8,  1, 1.5, Products,  "x86.avx2.pmadd.wd"},
    {"vpdpwssd",  "avxvnni",    DotPairs,   Int32,   1,  8,  1, 1,   OnWords,   "x86.avx512.vpdpwssd.256"},
    {"pmaddwd",   "sse2",       DotPairs,   Int32,   1,  4,  1, 1.5, Products,  "x86.sse2.pmadd.wd"},
    {"vpdpbusd",  "avx512vnni", DotQuads,   UInt32,  1, 16,  1, 1,   OnWords,   "x86.avx512.vpdpbusd.512"},
    {"vpdpbusd",  "avxvnni",    DotQuads,   UInt32,  1,  8,  1, 1,   OnWords,   "x86.avx512.vpdpbusd.256"},
    {"pmaddubsw", "avx512bw",   DotQuads,   UInt32,  1, 16,  1, 3,   InShorts,  "x86.avx512.pmaddubs.w.512"},
    {"pmaddubsw", "avx2",       DotQuads,   UInt32,  1,  8,  1, 3,   InShorts,  "x86.avx2.pmadd.ub.sw"},
    {"pmaddubsw", "ssse3",      DotQuads,   UInt32,  1,  4,  1, 3,   InShorts,  "x86.ssse3.pmadd.ub.sw.128"},
    {"vdpbf16ps", "avx512bf16", DotBfloats, Int32,   1, 16,  1, 1,   OnParts,   "x86.avx512bf16.dpbf16ps.512"},
    {"tdpbssd",   "amx-int8",   DotQuads,   Int32,  16, 16, 16, 32,  InTiles,   "x86.tdpbssd"},
    {"tdpbusd",   "amx-int8",   DotQuads,   UInt32, 16, 16, 16, 32,  InTiles,   "x86.tdpbusd"},
    {"tdpbf16ps", "amx-bf16",   DotBfloats, Int32,  16, 16, 16, 32,  InTiles,   "x86.tdpbf16ps"},
    {"sdot",      "dotprod",    DotQuads,   Int32,   1,  4,  1, 1,   ByElement, "aarch64.neon.sdot.v4i32.v16i8"},
    {"usdot",     "i8mm",       DotQuads,   UInt32,  1,  4,  1, 1,   ByElement, "aarch64.neon.usdot.v4i32.v16i8"},
    {"smmla",     "i8mm",       DotOctets,  Int64,   2,  2,  1, 1,   InSquares, "aarch64.neon.smmla.v4i32.v16i8"},
    {"usmmla",    "i8mm",       DotOctets,  UInt64,  2,  2,  1, 1,   InSquares, "aarch64.neon.usmmla.v4i32.v16i8"},
    {"bfdot",     "bf16",       DotBfloats, Int32,   1,  4,  1, 1,   ByElement, "aarch64.neon.bfdot.v4f32.v8bf16"},
    {"bfmmla",    "bf16",       DotBfloats, Int64,   2,  2,  1, 1,   InSquares, "aarch64.neon.bfmmla"},
    {"fmla",      "fullfp16",   DotHalves,  Int32,   1,  4, 32, 32,  InHalves,  "fma.v8f16"},
  });
  // clang-format on
}();

}  // namespace

int termsOfWord(ScalarOp dot, DType word) {
  const bool hasBytes = dot == ScalarOp::DotQuads || dot == ScalarOp::DotOctets;
  return info(word).bytes / (hasBytes ? 1 : 2);
}

DotForm MicroKernel::form() const {
  return {termsPerWord() * words, info(word).bytes / termsPerWord(), info(word).kind == 'u'};
}

ScalarOp MicroKernel::widening() const {
  if (dot == ScalarOp::DotBfloats) return ScalarOp::FromBfloat;
  return dot == ScalarOp::DotHalves ? ScalarOp::FromHalf : ScalarOp::Cast;
}

std::vector<const MicroKernel*> microKernelsOf(const Target& target) {
  std::vector<const MicroKernel*> kernels;
  for (const MicroKernel& kernel : kMicroKernels) {
    if (!target.isC() && target.has(kernel.feature)) kernels.push_back(&kernel);
  }
  return kernels;
}

const MicroKernel* microKernelFor(const DotForm& form, ScalarOp widening) {
  const auto* found = std::ranges::find_if(kMicroKernels, [&](const MicroKernel& kernel) {
    return kernel.form() == form && kernel.widening() == widening;
  });
  return found == kMicroKernels.end() ? nullptr : found;
}

const MicroKernel* laneWiseKernel(const Target& target, ScalarOp dot, DType word, int lanes) {
  const MicroKernel* found = nullptr;
  for (const MicroKernel& one : kMicroKernels) {
    const bool suits = one.dot == dot && one.word == word && one.isLaneWise() &&
                       one.emission != MicroKernel::Emission::InShorts && !target.isC() &&
                       target.has(one.feature);
    if (suits && (found == nullptr || one.columns >= std::min(lanes, found->columns))) found = &one;
  }
  return found;
}

}  // namespace hone
