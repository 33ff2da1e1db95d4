/* The fast Fourier transform in Stockham's form, which needs no reordering at its end. */
#include "routines.h"

typedef struct {
  double real, imaginary;
} hone_complex;

static inline hone_complex hone_plus(hone_complex a, hone_complex b) {
  const hone_complex sum = {a.real + b.real, a.imaginary + b.imaginary};
  return sum;
}

static inline hone_complex hone_minus(hone_complex a, hone_complex b) {
  const hone_complex difference = {a.real - b.real, a.imaginary - b.imaginary};
  return difference;
}

static inline hone_complex hone_times(hone_complex a, hone_complex b) {
  const hone_complex product = {a.real * b.real - a.imaginary * b.imaginary,
                                a.real * b.imaginary + a.imaginary * b.real};
  return product;
}

/* A pass takes `done` interleaved transforms, and cuts each into `radix` that are as much shorter.
 * The terms of one butterfly lie `apart`. */
static inline void hone_pass_of_four(const hone_complex* from, hone_complex* to,
                                     const hone_complex* roots, int64_t apart, int64_t done) {
  for (int64_t first = 0; first < apart; first += done) {
    for (int64_t i = 0; i < done; ++i) {
      const hone_complex* x = from + first + i;
      const hone_complex even = hone_plus(x[0], x[2 * apart]);
      const hone_complex odd = hone_plus(x[apart], x[3 * apart]);
      const hone_complex even_gap = hone_minus(x[0], x[2 * apart]);
      const hone_complex odd_gap = hone_minus(x[apart], x[3 * apart]);
      const hone_complex turned = {odd_gap.imaginary, -odd_gap.real};
      hone_complex* y = to + 4 * first + i;
      y[0] = hone_plus(even, odd);
      y[done] = hone_times(hone_plus(even_gap, turned), roots[first]);
      y[2 * done] = hone_times(hone_minus(even, odd), roots[2 * first]);
      y[3 * done] = hone_times(hone_minus(even_gap, turned), roots[3 * first]);
    }
  }
}

static inline void hone_pass_of_any(const hone_complex* from, hone_complex* to,
                                    const hone_complex* roots, int64_t apart, int64_t done,
                                    int64_t radix) {
  for (int64_t first = 0; first < apart; first += done) {
    for (int64_t part = 0; part < radix; ++part) {
      hone_complex* y = to + radix * first + part * done;
      for (int64_t i = 0; i < done; ++i) y[i] = from[first + i];
      for (int64_t term = 1, power = part; term < radix; ++term) {
        const hone_complex root = roots[power * apart];
        for (int64_t i = 0; i < done; ++i)
          y[i] = hone_plus(y[i], hone_times(from[first + term * apart + i], root));
        power += power + part < radix ? part : part - radix;
      }
      for (int64_t i = 0; i < done; ++i) y[i] = hone_times(y[i], roots[part * first]);
    }
  }
}

/* Returns the one of the two buffers that holds the result. */
static inline hone_complex* hone_transform(hone_complex* from, hone_complex* to,
                                           const hone_complex* roots, int64_t length) {
  for (int64_t done = 1; done < length;) {
    int64_t radix = length / done % 4 == 0 ? 4 : 2;
    while (length / done % radix != 0) ++radix;
    if (radix == 4) {
      hone_pass_of_four(from, to, roots, length / 4, done);
    } else {
      hone_pass_of_any(from, to, roots, length / radix, done, radix);
    }
    hone_complex* passed = to;
    to = from;
    from = passed;
    done *= radix;
  }
  return from;
}

HONE_ROUTINE void hone_fourier(void* const* args, const int64_t* sizes, char* scratch) {
  const int64_t rows = sizes[0], length = sizes[1], parts = sizes[2], kept = sizes[3];
  const int is_wide = sizes[4] == HONE_FLOAT64;
  hone_complex* signal = (hone_complex*)scratch;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0, at = row * length * parts; i < length; ++i, at += parts) {
      const int64_t last = at + parts - 1;
      signal[i].real = is_wide ? ((const double*)args[0])[at] : ((const float*)args[0])[at];
      const double other = is_wide ? ((const double*)args[0])[last] : ((const float*)args[0])[last];
      signal[i].imaginary = parts == 2 ? other : 0;
    }
    const hone_complex* spectrum =
        hone_transform(signal, signal + length, (const hone_complex*)args[1], length);
    for (int64_t i = 0, at = row * kept * 2; i < kept; ++i, at += 2) {
      if (is_wide) {
        ((double*)args[2])[at] = spectrum[i].real;
        ((double*)args[2])[at + 1] = spectrum[i].imaginary;
      } else {
        ((float*)args[2])[at] = (float)spectrum[i].real;
        ((float*)args[2])[at + 1] = (float)spectrum[i].imaginary;
      }
    }
  }
}
