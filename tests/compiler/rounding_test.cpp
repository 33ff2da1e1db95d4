#include <gtest/gtest.h>

#include <random>

#include "compiler/rounding/error_feedback.h"
#include "compiler/rounding/rounded_weights.h"
#include "compiler/support/paged_storage.h"
#include "tests/support/graphs.h"

namespace hone::test {
namespace {

constexpr int64_t kDepth = 96;
constexpr int64_t kColumns = 70;

std::vector<float> normals(int64_t many, int seed) {
  std::mt19937 engine(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(many);
  for (float& value : values) value = normal(engine);
  return values;
}

/// Each term is much like the one before it.
std::vector<float> relatedRows(int64_t rows, int seed) {
  std::vector<float> values = normals(rows * kDepth, seed);
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = i % kDepth == 0 ? values[i] : 0.95F * values[i - 1] + 0.3F * values[i];
  return values;
}

/// Bit by bit: each byte of a word holds the codes of every fourth term, one after the other.
double weightAt(const RoundedWeights& rounded, int64_t bits, int64_t term, int64_t column) {
  int64_t code = 0;
  for (int64_t bit = 0; bit < bits; ++bit) {
    const int64_t place = term / 4 * bits + bit;
    const int64_t word = rounded.words.integer(place / 8 * kColumns + column);
    code |= (word >> (term % 4 * 8 + place % 8) & 1) << bit;
  }
  return static_cast<double>(code - (1 << (bits - 1))) * rounded.columnScales.real(column) *
         rounded.blockScales.real(term / kRoundedBlock * kColumns + column);
}

/// The squared error of the product, over its square.
double errorOn(const std::vector<float>& rows, const Tensor& weights, int64_t bits,
               const std::string& corrections) {
  const RoundedWeights rounded = roundWeights(weights, bits, corrections);
  double errors = 0;
  double squares = 0;
  for (int64_t first = 0; first < std::ssize(rows); first += kDepth) {
    for (int64_t column = 0; column < kColumns; ++column) {
      double exact = 0;
      double own = 0;
      for (int64_t term = 0; term < kDepth; ++term) {
        exact += rows[first + term] * weights.real(term * kColumns + column);
        own += rows[first + term] * weightAt(rounded, bits, term, column);
      }
      errors += (own - exact) * (own - exact);
      squares += exact * exact;
    }
  }
  return errors / squares;
}

class Rounding : public testing::Test {
 protected:
  std::string correctionsFrom(const std::vector<float>& rows, int64_t bits) const {
    ErrorFeedback feedback(kDepth);
    feedback.observe(rows);
    feedback.factorize();
    return feedback.correctionsFor(weights, bits);
  }

  Tensor weights = Tensor::ofFloats({kDepth, kColumns}, normals(kDepth* kColumns, 0));
  std::vector<float> unseen = relatedRows(16, 1);
};

TEST_F(Rounding, EachBitQuartersTheError) {
  for (const int64_t bits : kRoundedBits) {
    // The largest of 32 normal weights is about 2.4, and an error is uniform over a step.
    const double step = 2.4 / (1 << (bits - 1));
    EXPECT_NEAR(errorOn(unseen, weights, bits, "") / (step * step / 12), 1, 0.3) << bits;
  }
}

TEST_F(Rounding, FeedbackIsWorthABitOnRowsThatItHasNotSeen) {
  for (const int64_t bits : {3, 4, 6}) {
    EXPECT_LT(errorOn(unseen, weights, bits, correctionsFrom(relatedRows(512, 2), bits)),
              errorOn(unseen, weights, bits, "") / 4)
        << bits;
  }
}

TEST_F(Rounding, RowsThatShowNothingDoNoHarm) {
  for (const float value : {0.0F, NAN, HUGE_VALF, 1e30F}) {
    EXPECT_LT(errorOn(unseen, weights, 4, correctionsFrom(std::vector(4 * kDepth, value), 4)),
              1.1 * errorOn(unseen, weights, 4, ""))
        << value;
  }
}

TEST_F(Rounding, RefusesCorrectionsOfAnotherSize) {
  EXPECT_THAT(errorOf([&] { roundWeights(weights, 4, "short"); }), testing::HasSubstr("damaged"));
}

TEST(PagedStorage, KeepsTheValuesOfWhatItMovesToFiles) {
  constexpr int64_t kWords = 1 << 24;
  std::vector<Tensor> kept;
  int moved = 0;
  for (int number = 0; number < 6; ++number) {
    const Tensor made({DType::Int32, {kWords}});
    made.data<int32_t>()[kWords - 1] = number;
    kept.push_back(made.pageable());
    moved += kept.back().data<char>() != made.data<char>() ? 1 : 0;
    EXPECT_EQ(kept.back().pageable().data<char>(), kept.back().data<char>());
  }
  EXPECT_EQ(moved, 2);
  pageOut();
  for (int number = 0; number < 6; ++number) EXPECT_EQ(kept[number].integer(kWords - 1), number);
}

}  // namespace
}  // namespace hone::test
