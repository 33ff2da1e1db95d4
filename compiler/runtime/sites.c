#include "sites.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "status.h"

static double squared_error(const float* got, const float* want, size_t floats) {
  double distance = 0, size = 0;
  for (size_t i = 0; i < floats; ++i) {
    const double a = got[i], b = want[i];
    if (isfinite(b)) size += b * b;
    if (a != b && !(isnan(a) && isnan(b))) distance += (a - b) * (a - b);
  }
  if (distance == 0) return 0;
  return isnan(distance) ? HUGE_VAL : distance / size;
}

int hone_compare_option(hone_site* site, int option, float* result, size_t floats,
                        hone_exact_result* exact) {
  if (floats == 0) return HONE_OK;
  if (floats > exact->room) {
    free(exact->floats);
    exact->floats = malloc(floats * sizeof *result);
    exact->room = exact->floats ? floats : 0;
    if (!exact->floats) return HONE_NO_MEMORY;
  }
  if (option == 0) {
    memcpy(exact->floats, result, floats * sizeof *result);
  } else {
    site->squared_errors[option] += squared_error(result, exact->floats, floats);
    memcpy(result, exact->floats, floats * sizeof *result);
  }
  return HONE_OK;
}
