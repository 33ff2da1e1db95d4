/* What the kernels of the c target need besides the C library. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>

/* One stretch of scratch holds values of several types in turn. */
#ifdef __GNUC__
#define HONE_MAY_ALIAS __attribute__((may_alias))
#else
#define HONE_MAY_ALIAS
#endif

static inline ptrdiff_t hone_floor_div(ptrdiff_t a, ptrdiff_t b) { return a / b - (a % b < 0); }

static inline ptrdiff_t hone_floor_mod(ptrdiff_t a, ptrdiff_t b) {
  return a % b + (a % b < 0 ? b : 0);
}

static inline float hone_from_half(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const float size = exponent == 0    ? ldexpf((float)fraction, -24)
                     : exponent == 31 ? (fraction == 0 ? INFINITY : NAN)
                                      : ldexpf((float)(fraction + 1024), exponent - 25);
  return bits >> 15 ? -size : size;
}

static inline uint16_t hone_to_half(double value) {
  const long sign = signbit(value) ? 0x8000 : 0;
  const double size = fabs(value);
  if (!(size < 65536)) return (uint16_t)(sign | (size >= 65536 ? 0x7c00 : 0x7e00));
  const int exponent = size < 0x1p-14 ? -14 : ilogb(size);
  return (uint16_t)(sign | ((exponent + 14) * 1024 + lrint(ldexp(size, 10 - exponent))));
}
