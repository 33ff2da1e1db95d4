// The instructions that multiply narrow factors. Each is a value in one table, from which follow
// the forms of the `dot` step, the tiles of the search, the estimates and the machine code.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/loops/scalar_op.h"
#include "compiler/support/tensor.h"
#include "compiler/target/target.h"

namespace hone {

/// How an instruction wants its operands.
struct DotForm {
  int terms = 1;  ///< Of each sum, that it takes at once.
  int weightBytes = 2;
  bool isDataUnsigned = false;

  bool operator==(const DotForm&) const = default;
};

constexpr DotForm kShortPairs{.terms = 2, .weightBytes = 2};
/// These two feed the instruction for pairs from smaller words.
constexpr DotForm kSingleTerms{.terms = 1, .weightBytes = 2};
constexpr DotForm kPairsWithByteWeights{.terms = 2, .weightBytes = 1};

/// The parts of a word of data that `dot` multiplies.
int termsOfWord(ScalarOp dot, DType word);

/// Adds to `rows` by `columns` sums the dot products of `words` words of each operand.
struct MicroKernel {
  enum class Emission : uint8_t {
    Products,   ///< It gives the dot product of each lane, which another instruction adds.
    OnParts,    ///< It takes a vector of sums, and two vectors of the parts of words.
    OnWords,    ///< The same with vectors of words.
    ByElement,  ///< As OnParts, and a word that all lanes share may stay in one lane.
    InShorts,   ///< It gives int16 sums of pairs, which the instruction for pairs then widens.
    InSquares,  ///< A vector holds 2x2 sums, and another the words of two rows or two columns.
    InHalves,   ///< Each sum is two float16, which join their float32 after `words` words.
    InTiles,    ///< Sums and words are in the tile registers of AMX.
  };

  std::string_view name;
  std::string_view feature;
  ScalarOp dot = ScalarOp::DotPairs;  ///< What it makes of one word of each operand.
  DType word = DType::Int32;          ///< Of the data. An unsigned word has unsigned parts.
  int rows = 1;
  int columns = 1;
  int words = 1;
  double slots = 1;  ///< Its time, where the multiply-add of a vector of floats takes 1.
  Emission emission = Emission::OnParts;
  std::string_view intrinsic;

  int termsPerWord() const { return termsOfWord(dot, word); }
  DotForm form() const;
  /// What makes a factor of one part.
  ScalarOp widening() const;
  /// Any dot product of its words can take such a one. The others need a tile that is mapped to it.
  bool isLaneWise() const { return rows == 1 && words == 1; }
  /// The slots for the dot product of one word in each of `lanes` lanes.
  double slotsPerVector(int lanes) const { return slots * lanes / (rows * columns * words); }
};

/// Those that the target has, in the order of the table: of each kind, the widest first.
std::vector<const MicroKernel*> microKernelsOf(const Target& target);

/// Of any target. Null if there is none.
const MicroKernel* microKernelFor(const DotForm& form, ScalarOp widening);

/// Of the lane-wise ones that take any such words: the narrowest that covers `lanes`, or else the
/// widest, or null.
const MicroKernel* laneWiseKernel(const Target& target, ScalarOp dot, DType word, int lanes);

}  // namespace hone
