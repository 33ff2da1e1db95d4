#include "compiler/ops/block_codes.h"

#include <climits>
#include <numeric>

namespace hone {
namespace {

Expr wordLiteral(int64_t value) { return integerLiteral(DType::UInt32, value); }
Expr wordOfIndex(const Index& index) { return cast(DType::UInt32, valueOfIndex(index)); }
Expr masked(const Expr& word, int64_t mask) {
  return call(ScalarOp::And, {word, wordLiteral(mask)});
}

int64_t lowBits(int64_t bits) { return (int64_t{1} << bits) - 1; }
int64_t inEachByte(int64_t byte) { return byte * 0x01010101; }

}  // namespace

int64_t termsPerGroup(int64_t bits) { return kTermsPerQuad * CHAR_BIT / std::gcd(bits, CHAR_BIT); }

Tensor packCodes(const Tensor& codes, int64_t bits, int64_t depth) {
  const int64_t columns = codes.type().shape[1];
  Tensor words({DType::UInt32, {wordsFor(depth, bits), columns}});
  for (int64_t term = 0; term < codes.type().shape[0]; ++term) {
    const int64_t first = term / kTermsPerQuad * bits;
    const int64_t shift = first % CHAR_BIT;
    const int64_t byte = term % kTermsPerQuad * CHAR_BIT;
    const uint8_t* from = codes.data<uint8_t>() + term * columns;
    uint32_t* to = words.data<uint32_t>() + first / CHAR_BIT * columns;
    for (int64_t i = 0; i < columns; ++i) to[i] |= (uint32_t{from[i]} << shift & UINT8_MAX) << byte;
    if (shift + bits <= CHAR_BIT) continue;
    for (int64_t i = 0; i < columns; ++i)
      to[columns + i] |= uint32_t{from[i]} >> (CHAR_BIT - shift) << byte;
  }
  return words;
}

Expr codeAt(const WordSource& words, int64_t bits, const Index& term) {
  const Index first = term / kTermsPerQuad * bits;
  const Index byte = term % kTermsPerQuad * CHAR_BIT;
  const auto shifted = [](const Expr& word, const Index& shift) {
    return call(ScalarOp::ShiftRight, {word, wordOfIndex(shift)});
  };
  if (CHAR_BIT % bits == 0)
    return masked(shifted(words(first / CHAR_BIT), byte + first % CHAR_BIT), lowBits(bits));
  const Expr low = masked(shifted(words(first / CHAR_BIT), byte), UINT8_MAX);
  const Expr high = shifted(words((first + bits - 1) / CHAR_BIT), byte);
  const Expr both =
      call(ScalarOp::Or, {low, call(ScalarOp::ShiftLeft, {high, wordLiteral(CHAR_BIT)})});
  return masked(shifted(both, first % CHAR_BIT), lowBits(bits));
}

Expr codesOfQuad(const WordSource& words, int64_t bits, int64_t quad) {
  const int64_t word = quad * bits / CHAR_BIT;
  const int64_t shift = quad * bits % CHAR_BIT;
  const int64_t inFirst = std::min(bits, CHAR_BIT - shift);
  Expr low = masked(call(ScalarOp::ShiftRight, {words(word), wordLiteral(shift)}),
                    inEachByte(lowBits(inFirst)));
  if (inFirst == bits) return low;
  const Expr high = masked(call(ScalarOp::ShiftLeft, {words(word + 1), wordLiteral(inFirst)}),
                           inEachByte(lowBits(bits) - lowBits(inFirst)));
  return call(ScalarOp::Or, {low, high});
}

}  // namespace hone
