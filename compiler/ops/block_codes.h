// How the codes of weights, of 2 to 8 bits each, lie in 32-bit words.
//
// Term t of a column goes to byte t % 4 of its words. The bytes at one position form a stream of
// bits, lowest first. So a shift and a mask give the codes of four consecutive terms, one in each
// byte, as a dot-product instruction takes them. 32 terms fill as many words as a code has bits.
#pragma once

#include <functional>

#include "compiler/loops/expr.h"

namespace hone {

constexpr int64_t kTermsPerQuad = 4;

/// The fewest terms that fill whole words.
int64_t termsPerGroup(int64_t bits);
inline int64_t wordsFor(int64_t terms, int64_t bits) { return terms * bits / 32; }

/// uint32 `[word, column]`, from uint8 `[term, column]`. The terms are filled up to `depth` with 0.
Tensor packCodes(const Tensor& codes, int64_t bits, int64_t depth);

/// Gives a word by its number, counted from the start of a group.
using WordSource = std::function<Expr(const Index&)>;

/// The code of one term, as a uint32.
Expr codeAt(const WordSource& words, int64_t bits, const Index& term);
/// The codes of the four terms of a quad, as the bytes of a uint32.
Expr codesOfQuad(const WordSource& words, int64_t bits, int64_t quad);

}  // namespace hone
